/*
 * Runs in the jail, inside other people's programs, and nothing outside trusts it. It makes bare
 * system calls, which neither another preloaded library nor pthread_cancel(3) can come between.
 */
#include "inside/door_client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define CALL(...) TEMP_FAILURE_RETRY(syscall(__VA_ARGS__))
#define NANOSECONDS 1000000000ULL
#define RING_AGAIN_S 1
#define BIND_TRIES 16

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(DOOR_FDS_MAX * sizeof(int))];
};

/* With room for a name after it. Set once, since the program may clear its environment. */
static char directory[sizeof(((struct sockaddr_un *)0)->sun_path) - DOOR_NAME_BYTES - 1];

/* Returns where the name is in @path. Another library's constructor may come before ours. */
static char *path_to(struct sockaddr_un *path, const char *name, size_t len)
{
	char *end;

	if (!directory[0]) {
		const char *given = getenv(DOOR_VARIABLE) ?: DOOR_DIR;

		memcpy(directory, given, strnlen(given, sizeof(directory) - 1));
	}
	*path = (struct sockaddr_un){ .sun_family = AF_UNIX };
	end = mempcpy(path->sun_path, directory, strlen(directory));
	*end++ = '/';
	return memcpy(end, name, len);
}

void door_close(int fd)
{
	int saved = errno;

	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = saved;
}

/* This fails if no fence reads it. */
static int open_bell(void)
{
	struct sockaddr_un path;

	path_to(&path, DOOR_BELL, strlen(DOOR_BELL));
	return (int)CALL(SYS_openat, AT_FDCWD, path.sun_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

bool door_exists(void)
{
	int bell = open_bell();

	door_close(bell);
	return bell >= 0;
}

static unsigned long long now_ns(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (unsigned long long)now.tv_sec * NANOSECONDS + (unsigned long long)now.tv_nsec;
}

/* Returns the new name, which is in @path. The clock serves, since a clash only costs a try. */
static const char *bind_anew(int listener, struct sockaddr_un *path)
{
	for (int i = 0; i < BIND_TRIES; i++) {
		unsigned long long number = now_ns() + (unsigned int)i;
		char digits[DOOR_NAME_BYTES];
		const char *name;

		for (size_t at = 0; at < sizeof(digits); at++, number >>= 4)
			digits[at] = "0123456789abcdef"[number & 0xf];
		name = path_to(path, digits, sizeof(digits));
		if (CALL(SYS_bind, listener, path, sizeof(*path)) == 0)
			return name;
		if (errno != EADDRINUSE)
			break;
	}
	return NULL;
}

static int ring_and_accept(int bell, int listener, const char *name)
{
	struct pollfd waits[] = { { listener, POLLIN, 0 }, { bell, 0, 0 } };

	while (!waits[0].revents) {
		/* The kernel counts this down, so signals do not prolong it. */
		struct timespec left = { .tv_sec = RING_AGAIN_S };

		if ((CALL(SYS_write, bell, name, DOOR_NAME_BYTES) < 0 && errno != EAGAIN) ||
		    CALL(SYS_ppoll, waits, 2, &left, NULL, 0) < 0)
			return -1;
		if (waits[1].revents) {
			errno = ENXIO;
			return -1;
		}
	}
	return (int)CALL(SYS_accept4, listener, NULL, NULL, SOCK_CLOEXEC);
}

/* The program's umask may have taken away the right that the fence needs in order to connect. */
static long let_fence_connect(const char *path)
{
	return CALL(SYS_faccessat, AT_FDCWD, path, W_OK) == 0 ?
		       0 :
		       CALL(SYS_fchmodat, AT_FDCWD, path, 0600);
}

static int open_channel(void)
{
	int bell = open_bell(), listener = -1, channel = -1, saved;
	struct sockaddr_un path;
	const char *name = NULL;

	if (bell >= 0)
		listener = (int)CALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (listener >= 0)
		name = bind_anew(listener, &path);
	if (name && let_fence_connect(path.sun_path) == 0 &&
	    CALL(SYS_listen, listener, 1, 0, 0, 0, DOOR_UNWATCHED) == 0)
		channel = ring_and_accept(bell, listener, name);
	saved = errno;
	if (name)
		syscall(SYS_unlinkat, AT_FDCWD, path.sun_path, 0);
	door_close(listener);
	door_close(bell);
	errno = saved;
	return channel;
}

static long send_request(int channel, struct door_exchange *exchange)
{
	size_t bytes = exchange->sent_count * sizeof(int);
	union rights rights = { .header = { CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec whole = { &exchange->request, sizeof(exchange->request) };
	const struct msghdr message = { .msg_iov = &whole,
					.msg_iovlen = 1,
					.msg_control = &rights,
					.msg_controllen = bytes ? CMSG_SPACE(bytes) : 0 };

	exchange->request.version = DOOR_VERSION;
	memcpy(CMSG_DATA(&rights.header), exchange->sent, bytes);
	return CALL(SYS_sendmsg, channel, &message, MSG_NOSIGNAL);
}

/*
 * recv(3) is restarted, interrupted and cancelled exactly when connect(3) would be. After a signal
 * the fence decides: it answers EINTR only if its own connect(2) was still waiting.
 */
static void pass_on_signal(int channel, const struct door_exchange *exchange)
{
	struct pollfd wait = { channel, POLLIN, 0 };
	char first;
	long result = exchange->signals == ENDED_BY_ANY ? poll(&wait, 1, -1) :
							  recv(channel, &first, 1, MSG_PEEK);

	if (result < 0 && errno == EINTR)
		syscall(SYS_shutdown, channel, SHUT_WR);
}

static int receive_reply(int channel, struct door_exchange *exchange)
{
	union rights rights = { 0 };
	struct iovec space = { &exchange->reply, sizeof(exchange->reply) };
	struct msghdr message = { .msg_iov = &space,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	char none;

	if (CALL(SYS_recvmsg, channel, &message, MSG_CMSG_CLOEXEC) != sizeof(exchange->reply))
		return -ENOBUFS;
	if (CMSG_FIRSTHDR(&message)) {
		exchange->made_count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(exchange->made, CMSG_DATA(&rights.header),
		       exchange->made_count * sizeof(int));
		(void)CALL(SYS_read, channel, &none, 1);
	}
	return exchange->reply.result;
}

int door_ask(struct door_exchange *exchange)
{
	int channel = open_channel(), result;

	if (channel < 0)
		return DOOR_SHUT;
	/* A fence with too many calls hangs up without reading. */
	if (send_request(channel, exchange) < 0) {
		result = errno == EBADF ? -EBADF : -ENOBUFS;
	} else {
		if (exchange->signals != ENDED_BY_NONE)
			pass_on_signal(channel, exchange);
		result = receive_reply(channel, exchange);
	}
	door_close(channel);
	return result;
}
