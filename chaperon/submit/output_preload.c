/*
 * sjail-output.so: preloaded, outside the jail, into a real srun that has --output or --error. It
 * sees no text of the jail's. Where srun opens its output file, it gets from the chaperon the
 * descriptor that the shim opened inside, and srun then writes as it always does.
 */
/* With these, libc would define open() inline, or as open64(). */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "base/fd.h"
#include "chaperon/submit/output_contract.h"
#include "chaperon/wrapper/contract.h"

#define FDS_WATCHED 65536

/* Only Slurm's own programs have this. */
extern void log_init(void) __attribute__((weak));

/* The descriptors that came from the chaperon, until a write fails. */
static _Atomic char is_output[FDS_WATCHED];

/* A site's wrapper must pass the library on, but srun must not: the job would inherit it. */
__attribute__((constructor)) static void leave_environment(void)
{
	char *list = getenv("LD_PRELOAD");
	char *own = list ? strstr(list, OUTPUT_LIBRARY_PATH) : NULL;
	const char *rest;

	if (!own || !log_init || getenv(UNWRAP_VARIABLE))
		return;
	rest = own + strlen(OUTPUT_LIBRARY_PATH);
	if (*rest)
		rest++;
	else if (own > list)
		own--;
	memmove(own, rest, strlen(rest) + 1);
	if (!*list)
		unsetenv("LD_PRELOAD");
}

static int receive_file(int channel)
{
	char control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(__alignof__(struct cmsghdr))));
	int cause = EIO, fd = -1;
	struct msghdr message = { .msg_iov = &(struct iovec){ &cause, sizeof(cause) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC)) > 0 &&
	    CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	if (fd >= 0 && fd < FDS_WATCHED)
		is_output[fd] = 1;
	errno = fd < 0 && !cause ? EMFILE : cause;
	return fd;
}

/* @place is SOCKET/NAME. */
static int ask_chaperon(const char *place, int flags)
{
	auto_fd int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strcspn(place, "/");
	char packet[OUTPUT_PACKET_MAX];
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (channel < 0)
		return -1;
	errno = ENAMETOOLONG;
	if (length >= sizeof(address.sun_path) || !place[length] ||
	    snprintf(packet, sizeof(packet), "%c.%s", flags & O_TRUNC ? 't' : 'a',
		     place + length + 1) >= (int)sizeof(packet))
		return -1;
	memcpy(address.sun_path + 1, place, length);
	length += offsetof(struct sockaddr_un, sun_path) + 1;
	if (TEMP_FAILURE_RETRY(connect(channel, (struct sockaddr *)&address, (socklen_t)length)) <
	    0)
		return -1;
	/* If the chaperon has died, anyone may have taken its name. */
	errno = EPERM;
	if (getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    peer.uid != getuid() || send(channel, packet, strlen(packet), MSG_NOSIGNAL) < 0)
		return -1;
	return receive_file(channel);
}

int open(const char *file, int oflag, ...)
{
	static const char ours[] = OUTPUT_PREFIX OUTPUT_SOCKET_PREFIX;
	mode_t mode = 0;
	va_list args;

	if (strncmp(file, ours, strlen(ours)) == 0)
		return ask_chaperon(file + strlen(OUTPUT_PREFIX), oflag);
	va_start(args, oflag);
	if ((oflag & O_CREAT) || (oflag & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(args, mode_t);
	va_end(args);
	return openat64(AT_FDCWD, file, oflag, mode);
}

int open64(const char *file, int oflag, ...) __attribute__((alias("open")));

/* After a failed write, srun drops the rest of that stream without a word. */
ssize_t write(int fd, const void *buf, size_t n)
{
	ssize_t done = writev(fd, &(struct iovec){ (void *)buf, n }, 1);
	int cause = errno;

	if (done < 0 && cause != EINTR && cause != EAGAIN && cause != EPIPE && fd >= 0 &&
	    fd < FDS_WATCHED && is_output[fd]) {
		is_output[fd] = 0;
		(void)dprintf(STDERR_FILENO,
			      "srun: sjail: the rest of the step's output is lost: %s\n"
			      "  fix: make room for its file, and run the step again\n",
			      strerror(cause));
	}
	errno = cause;
	return done;
}
