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
#include <sched.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/handlers.h"
#include "fence/service.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define MAKER_TIMEOUT_MS 60000

/* The process that makes sockets in the empty namespace. It starts on first use. */
static struct {
	pthread_mutex_t lock;
	int channel;
	bool tried;
	bool impossible; /* this host has no namespaces to give */
} maker = { PTHREAD_MUTEX_INITIALIZER, .channel = -1 };

bool datagrams_use_landlock(const struct fence_spec *spec)
{
	return spec->private && !spec->in_job && landlock_has_scopes();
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
	auto_fd int namespace = call_open(call, "ns/net", O_RDONLY);

	return is_foreign_namespace(namespace);
}

/* A frame's type is how many sockets to make; the answer's is an errno. */
static void run_maker(int channel)
{
	auto_frame struct frame order = { 0 };
	struct err err = { 0 };

	if (fd_close_from(0, &channel, 1) < 0)
		return;
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0) {
		wire_answer(channel, NULL, 0);
		return;
	}
	wire_send(channel, 0, NULL, NULL, 0);
	while (wire_receive(channel, &order, -1, &err) > 0) {
		int made[2] = { -1, -1 };

		if (order.type == 1)
			made[0] = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		else if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, made) < 0)
			made[0] = made[1] = -1;
		wire_answer(channel, made, made[0] < 0 ? 0 : order.type);
		fd_release(&made[0]);
		fd_release(&made[1]);
	}
}

/* It ends when its channel does. A death signal would come when this thread ends. */
static void start_maker(void)
{
	auto_frame struct frame greeting = { 0 };
	struct err err = { 0 };
	auto_fd int channel = -1;
	pid_t pid = spawn_fork(&channel);

	if (pid == 0) {
		run_maker(channel);
		_exit(0);
	}
	if (pid > 0 && wire_receive(channel, &greeting, MAKER_TIMEOUT_MS, &err) > 0) {
		maker.tried = true;
		maker.impossible = greeting.type != 0;
		if (!maker.impossible) {
			maker.channel = take_fd(&channel);
			return;
		}
	}
	if (pid > 0) {
		kill(pid, SIGKILL);
		spawn_wait(pid);
	}
}

/* Fills @made with @count sockets, or returns the call's result. */
static int order_sockets(struct frame *made, uint16_t count)
{
	struct err err = { 0 };
	hold_lock(&maker.lock);

	if (!maker.tried)
		start_maker();
	if (maker.impossible)
		return CALL_CONTINUE;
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
	if (spec->hooks || datagrams_use_landlock(spec) || caller_is_walled_off(call))
		return CALL_CONTINUE;
	if (type != SOCK_DGRAM && type != SOCK_RAW)
		return -ESOCKTNOSUPPORT;
	if (protocol && protocol != PF_UNIX)
		return -EPROTONOSUPPORT;
	result = order_sockets(made, count);
	for (size_t i = 0; i < made->fd_count && (call_int(call, 1) & SOCK_NONBLOCK); i++)
		if (fcntl(made->fds[i], F_SETFL, O_NONBLOCK) < 0)
			return -errno;
	return result;
}

static int make_udp(const struct call *call)
{
	int type = call_int(call, 1), protocol = call_int(call, 2);
	auto_fd int fd = -1;

	if (protocol && protocol != IPPROTO_UDP)
		return -EPROTONOSUPPORT;
	if (caller_is_walled_off(call))
		return CALL_CONTINUE;
	fd = socket(call_int(call, 0), type | SOCK_CLOEXEC, protocol);
	/* Without a peer this reports ENOTCONN, and takes effect for good all the same. */
	if (fd < 0 || (shutdown(fd, SHUT_WR) < 0 && errno != ENOTCONN))
		return -errno;
	return call_return_fd(call, fd, type & SOCK_CLOEXEC);
}

int make_socket(const struct fence_spec *spec, struct call *call)
{
	auto_frame struct frame made = { 0 };
	int result;

	if (call_int(call, 0) != AF_UNIX)
		return make_udp(call);
	result = make_unix(spec, call, &made, 1);
	return result ? result :
			call_return_fd(call, made.fds[0], call_int(call, 1) & SOCK_CLOEXEC);
}

int make_socket_pair(const struct fence_spec *spec, struct call *call)
{
	auto_frame struct frame made = { 0 };
	int numbers[2] = { -1, -1 };
	int result = make_unix(spec, call, &made, 2);

	/* A descriptor cannot be taken back, so try the memory first. */
	if (!result)
		result = call_write(call, 3, numbers, sizeof(numbers));
	if (result)
		return result;
	for (size_t i = 0; i < 2; i++) {
		numbers[i] = call_add_fd(call, made.fds[i], call_int(call, 1) & SOCK_CLOEXEC);
		if (numbers[i] < 0)
			return numbers[i];
	}
	return call_write(call, 3, numbers, sizeof(numbers));
}

/* if_nametoindex(3) asks through a Unix datagram socket, whose namespace has no interfaces. */
int name_interface(const struct fence_spec *spec, struct call *call)
{
	auto_fd int theirs = call_take_fd(call, call_int(call, 0));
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
