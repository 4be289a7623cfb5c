/*
 * libc's socket calls, by way of the fence's second door: for sjail-door.so, and for the shim,
 * which is static. Where the door is shut, each makes the plain call, on which seccomp has the last
 * word.
 */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "inside/door_client.h"

#define TYPE_MASK 0xf
#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

/* Under other names in C, since libc's own prototypes vary. */
EXPORTED int door_connect(int fd, const void *address, socklen_t len) __asm__("connect");
EXPORTED int door_listen(int fd, int backlog) __asm__("listen");
EXPORTED int door_socket(int domain, int type, int protocol) __asm__("socket");
EXPORTED int door_socketpair(int domain, int type, int protocol, int *ends) __asm__("socketpair");
EXPORTED unsigned int door_if_nametoindex(const char *name) __asm__("if_nametoindex");
EXPORTED char *door_if_indextoname(unsigned int index, char *name) __asm__("if_indextoname");

/* Returns @result as libc would. A call that succeeds leaves errno as it was @before. */
static int conclude(long result, int before)
{
	errno = result < 0 ? (int)-result : before;
	return result < 0 ? -1 : (int)result;
}

/* Call it while errno is still door_ask()'s: a lack of descriptors must not pass for a refusal. */
static long call_plainly(long number, long first, long second, long third, long fourth)
{
	bool crowded = errno == EMFILE || errno == ENFILE;
	long result = syscall(number, first, second, third, fourth, 0, 0);

	return result >= 0 ? result : errno == EPERM && crowded ? -EMFILE : -errno;
}

static int get_option(int fd, int name, void *value, socklen_t len)
{
	return syscall(SYS_getsockopt, fd, SOL_SOCKET, name, value, &len) < 0 ? -errno : 0;
}

/* Descriptor 2 may be one of the program's own connections. */
static void show_note(const struct door_reply *reply)
{
	struct pollfd ready = { STDERR_FILENO, POLLOUT, 0 };
	int domain = AF_UNIX;

	if (!reply->note[0])
		return;
	(void)get_option(STDERR_FILENO, SO_DOMAIN, &domain, sizeof(domain));
	if (domain == AF_UNIX && poll(&ready, 1, 0) == 1 && ready.revents == POLLOUT)
		syscall(SYS_write, STDERR_FILENO, reply->note,
			strnlen(reply->note, sizeof(reply->note)));
}

/* Adds the file that a Unix address names, if it names one. */
static int add_socket_file(struct door_exchange *exchange, socklen_t len)
{
	/* The bytes after it are zero, so the path has an end. */
	const char *path = exchange->request.name + PATH_OFFSET;
	long file;

	if (exchange->request.address.ss_family != AF_UNIX || !*path ||
	    len > sizeof(struct sockaddr_un))
		return 0;
	file = TEMP_FAILURE_RETRY(syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC));
	if (file < 0)
		return errno == EMFILE ? DOOR_SHUT : -errno;
	exchange->sent[exchange->sent_count++] = (int)file;
	return 0;
}

int door_connect(int fd, const void *address, socklen_t len)
{
	struct door_exchange exchange = { .request = { .call = SYS_connect, .args[2] = (int)len },
					  .sent = { fd, -1 },
					  .sent_count = 1 };
	struct timeval limit = { 0 };
	int before = errno, domain = 0;
	long result = get_option(fd, SO_DOMAIN, &domain, sizeof(domain));

	if (result < 0)
		return conclude(result, before);
	if (len > sizeof(exchange.request.address) || !address)
		return conclude(address || !len ? -EINVAL : -EFAULT, before);
	memcpy(&exchange.request.address, address, len);
	(void)get_option(fd, SO_SNDTIMEO, &limit, sizeof(limit));
	exchange.signals = limit.tv_sec || limit.tv_usec ? ENDED_BY_ANY : ENDED_UNLESS_RESTARTING;
	result = domain == AF_UNIX ? add_socket_file(&exchange, len) : 0;
	result = result ?: door_ask(&exchange);
	door_close(exchange.sent[1]);
	if (result == DOOR_SHUT)
		result = call_plainly(SYS_connect, fd, (long)address, len, 0);
	show_note(&exchange.reply);
	return conclude(result, before);
}

/* The fence only notes that the socket is the jail's. */
int door_listen(int fd, int backlog)
{
	struct door_exchange exchange = { .request.call = SYS_listen,
					  .sent = { fd },
					  .sent_count = 1 };
	int before = errno, domain;
	long result = get_option(fd, SO_DOMAIN, &domain, sizeof(domain));

	if (result == 0) {
		long mark = door_ask(&exchange) == DOOR_MAKE_IT_YOURSELF ? DOOR_UNWATCHED : 0;

		result = syscall(SYS_listen, fd, backlog, 0, 0, 0, mark) < 0 ? -errno : 0;
	}
	return conclude(result, before);
}

/* Gives @fd the number and the flag that the kernel would have given a new socket. */
static int settle(int fd, int type)
{
	int lowest = (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);

	if (lowest >= 0 && lowest < fd) {
		door_close(fd);
		fd = lowest;
	} else {
		door_close(lowest);
	}
	if (!(type & SOCK_CLOEXEC))
		syscall(SYS_fcntl, fd, F_SETFD, 0);
	return fd;
}

static bool is_fenced_datagram(int domain, int type)
{
	type &= TYPE_MASK;
	if (domain == AF_UNIX)
		return type != SOCK_STREAM && type != SOCK_SEQPACKET;
	return (domain == AF_INET || domain == AF_INET6) && type == SOCK_DGRAM;
}

/* socketpair(2) if there are @ends, and else socket(2). */
static long make_sockets(int call, int domain, int type, int protocol, int *ends)
{
	struct door_exchange exchange = { .request = { .call = call,
						       .args = { domain, type, protocol } } };
	int result = door_ask(&exchange);

	if (result > 0)
		return call_plainly(call, domain, type, protocol, (long)ends);
	if (result < 0 || exchange.made_count != (ends ? 2 : 1)) {
		for (size_t i = 0; i < exchange.made_count; i++)
			door_close(exchange.made[i]);
		return result ?: -EMFILE;
	}
	if (!ends)
		return settle(exchange.made[0], type);
	ends[0] = settle(exchange.made[0], type);
	ends[1] = settle(exchange.made[1], type);
	return 0;
}

int door_socket(int domain, int type, int protocol)
{
	int before = errno;

	if (!is_fenced_datagram(domain, type))
		return (int)syscall(SYS_socket, domain, type, protocol);
	errno = 0;
	return conclude(make_sockets(SYS_socket, domain, type, protocol, NULL), before);
}

int door_socketpair(int domain, int type, int protocol, int *ends)
{
	int before = errno;

	if (!ends || !is_fenced_datagram(domain, type))
		return (int)syscall(SYS_socketpair, domain, type, protocol, ends);
	errno = 0;
	return conclude(make_sockets(SYS_socketpair, domain, type, protocol, ends), before);
}

/* libc asks through a datagram socket, which it makes where no library can come between. */
static bool ask_interface(unsigned long question, struct ifreq *interface)
{
	int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool answered =
		fd >= 0 && syscall(SYS_ioctl, fd, question, interface, 0, 0, DOOR_UNWATCHED) == 0;

	door_close(fd);
	return answered;
}

unsigned int door_if_nametoindex(const char *name)
{
	struct ifreq interface = { 0 };

	if (strlen(name) >= sizeof(interface.ifr_name)) {
		errno = ENODEV;
		return 0;
	}
	memcpy(interface.ifr_name, name, strlen(name));
	return ask_interface(SIOCGIFINDEX, &interface) ? (unsigned int)interface.ifr_ifindex : 0;
}

char *door_if_indextoname(unsigned int index, char *name)
{
	struct ifreq interface = { .ifr_ifindex = (int)index };

	if (ask_interface(SIOCGIFNAME, &interface))
		return memcpy(name, interface.ifr_name, IF_NAMESIZE);
	if (errno == ENODEV)
		errno = ENXIO;
	return NULL;
}
