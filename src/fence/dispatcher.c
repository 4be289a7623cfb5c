/* The fence: takes calls from the jail's filters, and gives each to a thread. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/wire.h"
#include "fence/handlers.h"
#include "fence/listeners.h"
#include "fence/nodes.h"
#include "fence/pmix.h"
#include "fence/service.h"

#define CALLS_MAX 4096 /* under way at once */
#define WATCH_INTERVAL_MS 25
#define EVENTS_MAX 64

static const struct fence_spec *served;
static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *calls[CALLS_MAX];
static size_t call_count;

int connect_as_asked(struct connection *to)
{
	return call_connect(to->call, to->socket, &to->address, to->len);
}

/* From here on, nothing that the jail does can change the socket or the address. */
static int handle_connect(const struct fence_spec *spec, struct call *call)
{
	auto_fd int socket = call_take_fd(call, call_int(call, 0));
	struct connection to = { call, socket, .len = (socklen_t)call_int(call, 2) };
	int result;

	if (socket < 0)
		return socket;
	if (to.len > sizeof(to.address))
		return -EINVAL;
	result = call_read(call, 1, &to.address, to.len);
	if (result < 0)
		return result;
	result = socket_option(socket, SO_DOMAIN);
	switch (result) {
	case AF_INET:
	case AF_INET6:
		return connect_inet(spec, &to);
	case AF_UNIX:
		return connect_unix(spec, &to);
	case AF_NETLINK:
		return connect_as_asked(&to);
	default:
		return result < 0 ? result : -EAFNOSUPPORT;
	}
}

/* Any socket may listen. Whichever one this finds under the number, the jail does hold it. */
static int handle_listen(const struct fence_spec *spec, struct call *call)
{
	auto_fd int socket = call_take_fd(call, call_int(call, 0));

	(void)spec;
	if (socket >= 0)
		listeners_add(socket_cookie(socket));
	return CALL_CONTINUE;
}

static const struct {
	int number;
	int (*handle)(const struct fence_spec *spec, struct call *call);
} handlers[] = {
	{ SYS_connect, handle_connect },      { SYS_listen, handle_listen },
	{ SYS_socket, make_socket },	      { SYS_ioctl, name_interface },
	{ SYS_socketpair, make_socket_pair },
};

static void forget(const struct call *call)
{
	hold_lock(&calls_lock);

	for (size_t i = 0; i < call_count; i++)
		if (calls[i] == call)
			calls[i] = calls[--call_count];
}

static void finish(struct call *call, int result)
{
	call_answer(call, result);
	close(call->channel);
	free(call);
}

static int dispatch(struct call *call)
{
	const struct fence_hooks *hooks = served->hooks;

	for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
		if (handlers[i].number == call->request.data.nr)
			return handlers[i].handle(served, call);
	if (!hooks || !hooks->handle)
		return -ENOSYS;
	return (int)hooks->handle(hooks->context, call->channel, &call->request);
}

static void *handle(void *argument)
{
	struct call *call = argument;
	int result = dispatch(call);

	forget(call);
	finish(call, result);
	return NULL;
}

static bool start_thread(struct call *call)
{
	hold_lock(&calls_lock);

	if (call_count == CALLS_MAX || service_thread(&call->thread, handle, call) != 0)
		return false;
	calls[call_count++] = call;
	return true;
}

static void take_call(int channel)
{
	struct call *call = xcalloc(1, sizeof(*call));

	if (ioctl(channel, SECCOMP_IOCTL_NOTIF_RECV, &call->request) < 0) {
		free(call);
		return;
	}
	/* Its own copy, since the filter may be gone before the thread is. */
	call->channel = fcntl(channel, F_DUPFD_CLOEXEC, 0);
	if (call->channel < 0) {
		call->channel = channel;
		call_answer(call, -ENOBUFS);
		free(call);
	} else if (!start_thread(call)) {
		finish(call, -ENOBUFS);
	}
}

/* Returns how long the main loop may sleep. */
static int watch_calls(void)
{
	static long long last;
	hold_lock(&calls_lock);

	if (clock_ms() - last >= WATCH_INTERVAL_MS) {
		for (size_t i = 0; i < call_count; i++)
			call_watch(calls[i]);
		last = clock_ms();
	}
	return call_count ? WATCH_INTERVAL_MS : -1;
}

static int watch_fd(int poller, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
}

static void drop_fd(int poller, int fd)
{
	epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL);
	close(fd);
}

/* False once nobody can enter any more. */
static bool take_filter(int poller, int control)
{
	auto_frame struct frame frame = { 0 };
	struct err err = { 0 };
	int got = wire_receive(control, &frame, -1, &err);

	if (got > 0 && frame.fd_count == 1 && watch_fd(poller, frame.fds[0]) == 0) {
		/* Where it exists, this shortens the time in which a signal can end a call. */
		ioctl(frame.fds[0], SECCOMP_IOCTL_NOTIF_SET_FLAGS,
		      SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
		take_fd(&frame.fds[0]);
	}
	return got != 0;
}

static void wake(int number)
{
	(void)number;
}

static void dispatch_calls(void *context)
{
	int control = *(int *)context;
	const struct sigaction interrupt = { .sa_handler = wake };
	int poller = epoll_create1(EPOLL_CLOEXEC);

	if (poller < 0 || watch_fd(poller, control) < 0 ||
	    sigaction(CALL_WAKE_SIGNAL, &interrupt, NULL) < 0)
		return;
	/* Before any call is answered, so before a peer can have learnt an address from a task. */
	nodes_publish_own(served);
	for (;;) {
		struct epoll_event events[EVENTS_MAX];
		int count = epoll_wait(poller, events, EVENTS_MAX, watch_calls());

		if (count < 0 && errno != EINTR)
			return;
		for (int i = 0; i < count; i++) {
			int fd = events[i].data.fd;

			if (fd == control) {
				if (take_filter(poller, control))
					continue;
				control = -1;
				drop_fd(poller, fd);
			} else if (events[i].events & EPOLLIN) {
				take_call(fd);
			} else if (events[i].events & EPOLLHUP) {
				drop_fd(poller, fd);
			}
		}
	}
}

static int start_hooks(void *context, struct err *err)
{
	const struct fence_hooks *hooks = served->hooks;

	(void)context;
	return hooks && hooks->start ? hooks->start(hooks->context, err) : 0;
}

pid_t fence_start(const struct fence_spec *spec, int *control, struct err *err)
{
	/* The Landlock backend has that scope already, and a second layer would refuse renames. */
	const bool scoped = datagrams_use_landlock(spec) && !(spec->hooks && spec->hooks->handle);
	const char order = scoped ? ENTER_SCOPED : ENTER_PLAIN;
	auto_fd int outside = -1;
	auto_fd int inside = -1;
	int ends[2];
	pid_t pid;

	if (pmix_close_side_door(spec->helper_env, err) < 0)
		return -1;
	/* Packets, so that the frames of many tasks cannot mix. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot start the network fence");
	outside = ends[0];
	inside = ends[1];
	if (fd_write_all(outside, &order, 1) < 0)
		return err_errno(err, "cannot start the network fence");
	served = spec;
	pid = service_start(&(struct service){ .context = &outside,
					       .inherit = start_hooks,
					       .keep = { outside, spec->proxy },
					       .run = dispatch_calls },
			    err);
	served = NULL;
	if (pid > 0)
		*control = take_fd(&inside);
	return pid;
}
