/*
 * Datagram sockets. They send without connecting, so each is made harmless before the jail has it.
 *
 * UDP sockets are shut down for writing. Unix ones come from an empty network namespace, where no
 * outside abstract name exists. Landlock could scope them too, but not for the tasks of a step:
 * each would get its own domain, and lose the right to read its siblings' memory.
 */
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/wire.h"
#include "fence/handlers.h"
#include "fence/maker.h"
#include "fence/monitor.h"
#include "fence/service.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

/* The process that makes sockets in the empty namespace. It starts on first use. */
static struct {
	pthread_mutex_t lock;
	int channel;
	bool impossible; /* this host has no namespaces to give */
} maker = { PTHREAD_MUTEX_INITIALIZER, .channel = -1 };

bool datagrams_use_landlock(const struct fence_spec *spec)
{
	return spec->private && !spec->in_job && landlock_has_scopes();
}

bool datagrams_are_kept_in(const struct fence_spec *spec)
{
	return spec->hooks || datagrams_use_landlock(spec);
}

static bool is_foreign_namespace(int namespace)
{
	struct stat theirs, ours;

	return namespace >= 0 && fstat(namespace, &theirs) == 0 &&
	       stat("/proc/self/ns/net", &ours) == 0 && theirs.st_ino != ours.st_ino;
}

bool socket_is_walled_off(int socket)
{
	/* This works only on a namespace that our user made. */
	auto_fd int namespace = ioctl(socket, SIOCGSKNS);

	return is_foreign_namespace(namespace);
}

/* Only the thread itself can change its namespace, and it is waiting. */
static bool caller_is_walled_off(const struct call *call)
{
	auto_fd int namespace = call_open(call, "ns/net");

	return is_foreign_namespace(namespace);
}

static void start_maker(void)
{
	auto_frame struct frame answer = { 0 };
	struct err err = { 0 };

	if (monitor_ask(NULL, MONITOR_START_MAKER, NULL, -1, &answer, &err) == 0 && answer.fd_count)
		maker.channel = take_fd(&answer.fds[0]);
	maker.impossible = err.errnum == EOPNOTSUPP;
}

/* Fills @made with @count sockets, or returns the call's result. */
static int get_sockets(const struct fence_spec *spec, struct frame *made, uint16_t count)
{
	struct err err = { 0 };
	hold_lock(&maker.lock);

	if (maker.channel < 0 && !maker.impossible)
		start_maker();
	/* They would reach the host's abstract names. Only MPI's need of them outweighs that. */
	if (maker.impossible && spec->private && !spec->in_job)
		return -EAFNOSUPPORT;
	if (maker.impossible) {
		made->fd_count = maker_make(made->fds, count) < 0 ? 0 : count;
		return made->fd_count ? 0 : -errno;
	}
	if (wire_send(maker.channel, count, NULL, NULL, 0) < 0 ||
	    wire_receive(maker.channel, made, -1, &err) <= 0)
		return -ENOBUFS;
	return made->fd_count == count ? 0 : made->type ? -made->type : -ENOBUFS;
}

static int make_unix(const struct fence_spec *spec, const struct call *call, struct frame *made,
		     uint16_t count)
{
	int type = call_int(call, 1) & ~SOCKET_FLAGS, protocol = call_int(call, 2), result;

	/* Landlock takes a socket that another process made for an outside one. */
	if (datagrams_are_kept_in(spec) || caller_is_walled_off(call))
		return CALL_CONTINUE;
	if (type != SOCK_DGRAM && type != SOCK_RAW)
		return -ESOCKTNOSUPPORT;
	if (protocol && protocol != PF_UNIX)
		return -EPROTONOSUPPORT;
	result = get_sockets(spec, made, count);
	for (size_t i = 0; i < made->fd_count && (call_int(call, 1) & SOCK_NONBLOCK); i++)
		if (fcntl(made->fds[i], F_SETFL, O_NONBLOCK) < 0)
			return -errno;
	return result;
}

static int make_udp(const struct call *call)
{
	int domain = call_int(call, 0), type = call_int(call, 1), protocol = call_int(call, 2);
	auto_fd int fd = -1;

	/* No filter has looked at what comes through the second door. */
	if (domain != AF_INET && domain != AF_INET6)
		return -EAFNOSUPPORT;
	if ((type & ~SOCKET_FLAGS) != SOCK_DGRAM)
		return -EINVAL;
	if (protocol && protocol != IPPROTO_UDP)
		return -EPROTONOSUPPORT;
	if (caller_is_walled_off(call))
		return CALL_CONTINUE;
	fd = socket(domain, type | SOCK_CLOEXEC, protocol);
	/* Without a peer this reports ENOTCONN, and takes effect for good all the same. */
	if (fd < 0 || (shutdown(fd, SHUT_WR) < 0 && errno != ENOTCONN))
		return -errno;
	return call_return_socket(call, fd);
}

int make_socket(const struct fence_spec *spec, struct call *call)
{
	auto_frame struct frame made = { 0 };
	int result;

	if (call_int(call, 0) != AF_UNIX)
		return make_udp(call);
	result = make_unix(spec, call, &made, 1);
	return result ?: call_return_socket(call, made.fds[0]);
}

int make_socket_pair(const struct fence_spec *spec, struct call *call)
{
	auto_frame struct frame made = { 0 };

	if (call_int(call, 0) != AF_UNIX)
		return -EOPNOTSUPP;
	return make_unix(spec, call, &made, 2) ?: call_return_pair(call, made.fds);
}

/* if_nametoindex(3) asks through a Unix datagram socket, whose namespace has no interfaces. */
int name_interface(const struct fence_spec *spec, struct call *call)
{
	auto_fd int theirs = call_take_socket(call);
	auto_fd int ours = -1;
	struct ifreq interface;
	int result;

	(void)spec;
	if (socket_option(theirs, SO_DOMAIN) != AF_UNIX || !socket_is_walled_off(theirs) ||
	    caller_is_walled_off(call))
		return CALL_CONTINUE;
	result = call_read(call, 2, &interface, sizeof(interface));
	if (result < 0)
		return result;
	ours = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (ours < 0 || ioctl(ours, (unsigned int)call_int(call, 1), &interface) < 0)
		return -errno;
	return call_write(call, 2, &interface, sizeof(interface));
}
