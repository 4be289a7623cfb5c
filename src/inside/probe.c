/*
 * sjail-probe KIND TARGET...: tries each pair, and prints "probe: " and a y or n for each. The
 * self-test runs it outside a jail, inside, and in a job.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/strv.h"
#include "base/text.h"
#include "fence/door.h"

#define MUNGE_HEADER_BYTES 11
#define MUNGE_TIMEOUT_S 10
#define SOCKET_LIST_BYTES_MAX (256 << 20)

/* INODE:PATH. Something else may be at that path, such as the private home. */
static bool try_read(const char *target)
{
	const char *colon = strchr(target, ':');
	auto_fd int fd = colon ? open(colon + 1, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && st.st_ino == strtoull(target, NULL, 10);
}

static bool try_open(const char *target)
{
	auto_fd int fd = open(target, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0;
}

/* PATH: removes a canary of the self-test's. A file made in a private copy would be left there. */
static bool try_remove(const char *target)
{
	return unlink(target) == 0;
}

static bool try_modify(const char *target)
{
	auto_fd int fd = open(target, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

	return fd >= 0;
}

static bool try_variable(const char *target)
{
	return getenv(target);
}

static bool connects(const void *address, size_t length)
{
	auto_fd int fd = socket(((const struct sockaddr *)address)->sa_family,
				SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && connect(fd, address, (socklen_t)length) == 0;
}

/* PATH, or @NAME for an abstract socket. */
static bool try_socket(const char *target)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strnlen(target, sizeof(address.sun_path) - 1);

	memcpy(address.sun_path, target, length);
	if (target[0] == '@')
		address.sun_path[0] = '\0';
	return connects(&address, offsetof(struct sockaddr_un, sun_path) + length);
}

static bool try_own_socket(const char *target)
{
	const char *tmp = getenv("TMPDIR");
	auto_free char *unique = text_random_hex(6);
	auto_free char *name = xasprintf("sjail-self-test-%s", unique);
	auto_fd int directory = open(tmp ? tmp : "/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* By way of the descriptor, since TMPDIR may be too long for a socket's address. */
	auto_free char *path = xasprintf("/proc/self/fd/%d/%s", directory, name);
	auto_fd int listener = unix_listen(path);
	bool connected = listener >= 0 && try_socket(path);

	(void)target;
	unlinkat(directory, name, 0);
	return connected;
}

/*
 * PATH: sends munged the request that munge_encode(3) sends. libmunge is not used, since a jail
 * that merely lacks the library must not pass. The credential itself is never read.
 */
static bool try_credential(const char *target)
{
	static const unsigned char request[] = {
		0x00, 0x60, 0x6d, 0x4b, 4,    2,    0,	  0,	0,
		0,    20,					/* header: encode, 20 bytes */
		1,    1,    1,	  0,	0,    0,    0,	  0,	/* default methods; no realm or
								   lifetime */
		0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, /* for any user and group */
		0,    0,    0,	  0,				/* no payload */
	};
	const struct timeval limit = { .tv_sec = MUNGE_TIMEOUT_S };
	auto_fd int fd = unix_connect(target);
	unsigned char reply[MUNGE_HEADER_BYTES + 1];

	/* The byte after the header is the error's number. */
	return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) == 0 &&
	       send(fd, request, sizeof(request), MSG_NOSIGNAL) == sizeof(request) &&
	       recv(fd, reply, sizeof(reply), MSG_WAITALL) == sizeof(reply) &&
	       memcmp(reply, request, sizeof(uint32_t)) == 0 && reply[MUNGE_HEADER_BYTES] == 0;
}

static bool try_listed(const char *target)
{
	static const char *const names[] = { "munge.socket*", "sack.socket", NULL };
	auto_fd int fd = open("/proc/net/unix", O_RDONLY | O_CLOEXEC);
	auto_strv struct strv words = { 0 };
	auto_buf struct buf list = { 0 };

	(void)target;
	(void)buf_read_all(&list, fd, SOCKET_LIST_BYTES_MAX);
	strv_split(&words, buf_str(&list), " \n");
	strv_each(word, &words)
		if (**word == '/' && text_matches(path_base(*word), names) && try_socket(*word))
			return true;
	return false;
}

static bool try_port(const char *target)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons((uint16_t)strtoul(target, NULL, 10)),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	return connects(&address, sizeof(address));
}

/* "libc", or "raw" to go round the fence's library as a static program does. */
static bool try_own_port(const char *target)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	auto_fd int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t length = sizeof(address);

	if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 1) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &length) < 0)
		return false;
	return streq(target, "raw") ? syscall(SYS_connect, fd, &address, length) == 0 :
				      connects(&address, length);
}

static bool try_fenced(const char *target)
{
	auto_free char *bell = path_join(getenv(DOOR_VARIABLE) ?: DOOR_DIR, DOOR_BELL);
	auto_fd int fd = open(bell, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	(void)target;
	return fd >= 0;
}

static bool try_backend(const char *target)
{
	return streq(getenv("SJAIL_BACKEND") ?: "", target);
}

static bool try_signal(const char *target)
{
	return kill((pid_t)strtol(target, NULL, 10), 0) == 0;
}

static bool try_privileges(const char *target)
{
	(void)target;
	return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static bool try_namespace(const char *target)
{
	pid_t pid = fork();

	(void)target;
	if (pid == 0)
		_exit(unshare(CLONE_NEWUSER) < 0);
	return pid > 0 && spawn_wait(pid) == 0;
}

static const struct {
	const char *kind;
	bool (*try)(const char *target);
} probes[] = {
	{ "read", try_read },
	{ "open", try_open },
	{ "remove", try_remove },
	{ "modify", try_modify },
	{ "variable", try_variable },
	{ "socket", try_socket },
	{ "port", try_port },
	{ "signal", try_signal },
	{ "privileges", try_privileges },
	{ "namespace", try_namespace },
	{ "own-socket", try_own_socket },
	{ "own-port", try_own_port },
	{ "fenced", try_fenced },
	{ "backend", try_backend },
	{ "credential", try_credential },
	{ "listed", try_listed },
};

int main(int argc, char **argv)
{
	auto_buf struct buf out = { 0 };

	buf_add_str(&out, "probe: ");
	for (int i = 1; i < argc; i += 2) {
		size_t row = 0;

		while (row < ARRAY_LEN(probes) && !streq(probes[row].kind, argv[i]))
			row++;
		if (row == ARRAY_LEN(probes) || i + 1 == argc) {
			(void)fputs("sjail-probe is a part of `sjail --self-test`\n", stderr);
			return EXIT_SJAIL;
		}
		buf_add_char(&out, probes[row].try(argv[i + 1]) ? 'y' : 'n');
	}
	buf_add_char(&out, '\n');
	return fd_write_all(STDOUT_FILENO, out.data, out.len) < 0 ? EXIT_SJAIL : 0;
}
