/*
 * Runs outside the jail, under the fence's allow-list. It takes calls from the jail's filters and
 * from the second door, and gives each to a thread. Both lead to the same checks.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/wire.h"
#include "fence/door_calls.h"
#include "fence/file_guard.h"
#include "fence/handlers.h"
#include "fence/listeners.h"
#include "fence/monitor.h"
#include "fence/service.h"
#include "fence/start.h"

#define CALLS_MAX 4096 /* under way at once */
#define WATCH_INTERVAL_MS 25
#define EVENTS_MAX 64

static const struct fence_spec *served;
static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;
static struct call *calls[CALLS_MAX];
static size_t call_count;
static int door_dir = -1, bell = -1;

int connect_as_asked(struct connection *to)
{
	return call_connect(to->call, to->socket, &to->address, to->len);
}

/* From here on, nothing that the jail does can change the socket or the address. */
static int handle_connect(const struct fence_spec *spec, struct call *call)
{
	auto_fd int socket = call_take_socket(call);
	struct connection to = { call, socket, .len = (socklen_t)call_int(call, 2) };
	int result;

	if (socket < 0)
		return socket;
	if (to.len > sizeof(to.address))
		return -EINVAL;
	result = call_read_address(call, &to.address, to.len);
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
	auto_fd int socket = call_take_socket(call);

	if (socket >= 0)
		listeners_add(spec, socket_cookie(socket));
	return CALL_CONTINUE;
}

enum {
	BY_SECCOMP = 1 << 0,
	BY_LIBRARY = 1 << 1
};

static const struct {
	int number;
	unsigned int doors;
	int (*handle)(const struct fence_spec *spec, struct call *call);
} handlers[] = {
	{ SYS_connect, BY_SECCOMP | BY_LIBRARY, handle_connect },
	{ SYS_listen, BY_SECCOMP | BY_LIBRARY, handle_listen },
	{ SYS_socket, BY_SECCOMP | BY_LIBRARY, make_socket },
	{ SYS_socketpair, BY_SECCOMP | BY_LIBRARY, make_socket_pair },
	{ SYS_ioctl, BY_SECCOMP, name_interface },
	{ DOOR_RESOLVE, BY_LIBRARY, door_resolve },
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
	if (call->door)
		door_answer(call, result);
	else
		call_answer(call, result);
	close(call->channel);
	free(call->door);
	free(call);
}

static int dispatch(struct call *call)
{
	const struct guard *guard = spec_guard(served);
	int failure = call->door ? door_receive(call) : 0;

	if (failure)
		return failure;
	for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
		if (handlers[i].number == call->request.data.nr &&
		    (handlers[i].doors & (call->door ? BY_LIBRARY : BY_SECCOMP)))
			return handlers[i].handle(served, call);
	if (!guard || call->door)
		return -ENOSYS;
	return (int)guard_handle(guard, call->channel, &call->request);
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

/* A name that is lost here is sent again. */
static void answer_bell(void)
{
	char names[EVENTS_MAX][DOOR_NAME_BYTES];
	ssize_t got = read(bell, names, sizeof(names));

	for (ssize_t i = 0; i < got / DOOR_NAME_BYTES; i++) {
		int channel = door_connect(door_dir, names[i]);
		struct call *call;

		if (channel < 0)
			continue;
		call = xcalloc(1, sizeof(*call));
		call->channel = channel;
		call->door = xcalloc(1, sizeof(*call->door));
		*call->door = (struct door_call){ .sent = { -1, -1 }, .made = { -1, -1 } };
		if (!start_thread(call))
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
static bool take_entry(int poller, int control)
{
	auto_frame struct frame frame = { 0 };
	struct err err = { 0 };
	int got = wire_receive(control, &frame, -1, &err);

	if (got > 0 && frame.type == ENTRY_DOOR && frame.fd_count == 2 && bell < 0 &&
	    watch_fd(poller, frame.fds[1]) == 0) {
		door_dir = take_fd(&frame.fds[0]);
		bell = take_fd(&frame.fds[1]);
	}
	if (got > 0 && frame.type == ENTRY_FILTER && frame.fd_count == 1 &&
	    watch_fd(poller, frame.fds[0]) == 0) {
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

void dispatcher_run(const struct fence_spec *spec, int control, int monitor)
{
	auto_frame struct frame answer = { 0 };
	struct err ignored;
	const struct sigaction interrupt = { .sa_handler = wake };
	int poller = epoll_create1(EPOLL_CLOEXEC);

	served = spec;
	if (poller < 0 || watch_fd(poller, control) < 0 || watch_fd(poller, monitor) < 0 ||
	    sigaction(CALL_WAKE_SIGNAL, &interrupt, NULL) < 0)
		return;
	/* Before any call is answered, so before a peer can have learnt an address from a task. */
	(void)monitor_ask(spec, MONITOR_PUBLISH, NULL, -1, &answer, &ignored);
	for (;;) {
		struct epoll_event events[EVENTS_MAX];
		int count = epoll_wait(poller, events, EVENTS_MAX, watch_calls());

		if (count < 0 && errno != EINTR)
			return;
		for (int i = 0; i < count; i++) {
			int fd = events[i].data.fd;

			if (fd == monitor)
				return;
			if (fd == bell) {
				answer_bell();
			} else if (fd == control) {
				if (take_entry(poller, control))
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
