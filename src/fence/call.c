#include "fence/call.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/monitor.h"

#define STATUS_MAX (1 << 20)
#define UNHEARD_MAX 64
#define OPEN_THREAD O_EXCL /* PIDFD_THREAD */
/* The kernel turns this into a restart or into EINTR, as the signal's handler asks. */
#define ERESTARTSYS 512

/*
 * Before Linux 5.19 a signal takes the caller away at any moment. These sockets were connected for
 * a caller that never heard of it, and that will ask again.
 */
static _Atomic uint64_t unheard[UNHEARD_MAX];
static atomic_uint unheard_next;

int socket_option(int socket, int name)
{
	socklen_t len = sizeof(int);
	int value = 0;

	return getsockopt(socket, SOL_SOCKET, name, &value, &len) < 0 ? -errno : value;
}

uint64_t socket_cookie(int socket)
{
	uint64_t cookie = 0;
	socklen_t len = sizeof(cookie);

	return getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &len) < 0 ? 0 : cookie;
}

int call_int(const struct call *call, int index)
{
	return (int)call->request.data.args[index];
}

bool call_is_live(const struct call *call)
{
	if (call->door)
		return fd_wait(call->channel, POLLRDHUP, 0) == 0;
	return TEMP_FAILURE_RETRY(
		       ioctl(call->channel, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->request.id)) == 0;
}

int call_open(const struct call *call, const char *name)
{
	auto_free char *path = xasprintf("/proc/%u/%s", call->request.pid, name);
	auto_fd int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	return call_is_live(call) ? take_fd(&fd) : -ESRCH;
}

/* Only the monitor opens a file's contents. */
static int open_contents(const struct call *call, const char *name)
{
	auto_fd int fd = monitor_open_process((pid_t)call->request.pid, name);

	return fd < 0 || call_is_live(call) ? take_fd(&fd) : -ESRCH;
}

static void read_status(const struct call *call, struct buf *status)
{
	auto_fd int fd = open_contents(call, "status");

	if (fd >= 0 && buf_read_all(status, fd, STATUS_MAX) < 0)
		buf_free(status);
}

/* @key starts with a newline, which the kernel escapes in the one field that the caller sets. */
static unsigned long long status_number(const struct buf *status, const char *key, int base)
{
	const char *line = strstr(buf_str(status), key);

	return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

static int open_caller(const struct call *call)
{
	auto_buf struct buf status = { 0 };
	int fd = (int)syscall(SYS_pidfd_open, call->request.pid, OPEN_THREAD);

	if (fd < 0)
		fd = (int)syscall(SYS_pidfd_open, call->request.pid, 0);
	if (fd >= 0)
		return fd;
	/* Before Linux 6.9 only a process's first thread has a pidfd. */
	read_status(call, &status);
	return (int)syscall(SYS_pidfd_open, (pid_t)status_number(&status, "\nTgid:", 10), 0);
}

int call_take_fd(const struct call *call, int fd)
{
	auto_fd int caller = open_caller(call);
	int copy;

	if (caller < 0)
		return -errno;
	if (!call_is_live(call))
		return -ESRCH;
	copy = (int)syscall(SYS_pidfd_getfd, caller, fd, 0);
	return copy < 0 ? -errno : copy;
}

int call_read(const struct call *call, int index, void *data, size_t len)
{
	struct iovec here = { data, len };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	struct iovec there = { (void *)(uintptr_t)call->request.data.args[index], len };
	ssize_t got = process_vm_readv((pid_t)call->request.pid, &here, 1, &there, 1, 0);

	if (got != (ssize_t)len)
		return got < 0 ? -errno : -EFAULT;
	return call_is_live(call) ? 0 : -ESRCH;
}

static int copy_fd(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? -errno : copy;
}

int call_take_socket(const struct call *call)
{
	return call->door ? copy_fd(call->door->sent[0]) : call_take_fd(call, call_int(call, 0));
}

int call_read_address(const struct call *call, void *address, size_t len)
{
	if (!call->door)
		return call_read(call, 1, address, len);
	memcpy(address, &call->door->request.address, len);
	return 0;
}

int call_write(const struct call *call, int index, const void *data, size_t len)
{
	/* Not process_vm_writev(2), which would write to whoever has the pid by then. */
	auto_fd int memory = open_contents(call, "mem");

	if (memory < 0)
		return memory;
	return pwrite(memory, data, len, (off_t)call->request.data.args[index]) == (ssize_t)len ?
		       0 :
		       -EFAULT;
}

static int add_fd(const struct call *call, int fd, unsigned int flags)
{
	bool close_on_exec = call_int(call, 1) & SOCK_CLOEXEC;
	struct seccomp_notif_addfd add = { .id = call->request.id,
					   .flags = flags,
					   .srcfd = (__u32)fd,
					   .newfd_flags = close_on_exec ? O_CLOEXEC : 0 };
	int number = ioctl(call->channel, SECCOMP_IOCTL_NOTIF_ADDFD, &add);

	return number < 0 ? -errno : number;
}

static int send_with_reply(struct door_call *door, const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		door->made[i] = copy_fd(fds[i]);
		if (door->made[i] < 0)
			return -ENOBUFS;
	}
	return 0;
}

int call_return_socket(const struct call *call, int fd)
{
	int number;

	if (call->door)
		return send_with_reply(call->door, &fd, 1);
	number = add_fd(call, fd, SECCOMP_ADDFD_FLAG_SEND);
	if (number == -EINVAL) /* before Linux 5.14 */
		return add_fd(call, fd, 0);
	return number < 0 ? number : CALL_ANSWERED;
}

int call_return_pair(const struct call *call, const int *fds)
{
	int numbers[2] = { -1, -1 }, result;

	if (call->door)
		return send_with_reply(call->door, fds, 2);
	/* A descriptor cannot be taken back, so try the memory first. */
	result = call_write(call, 3, numbers, sizeof(numbers));
	for (size_t i = 0; result >= 0 && i < 2; i++)
		result = numbers[i] = add_fd(call, fds[i], 0);
	return result < 0 ? result : call_write(call, 3, numbers, sizeof(numbers));
}

static bool has_send_timeout(int socket)
{
	struct timeval limit = { 0 };
	socklen_t len = sizeof(limit);

	return getsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, &len) == 0 &&
	       (limit.tv_sec || limit.tv_usec);
}

static bool take_unheard(uint64_t cookie)
{
	for (size_t i = 0; cookie && i < UNHEARD_MAX; i++) {
		uint64_t expected = cookie;

		if (atomic_compare_exchange_strong(&unheard[i], &expected, 0))
			return true;
	}
	return false;
}

int call_connect(struct call *call, int socket, const void *address, socklen_t len)
{
	sigset_t wake;
	int result;

	sigemptyset(&wake);
	sigaddset(&wake, CALL_WAKE_SIGNAL);
	call->waiting = true;
	pthread_sigmask(SIG_UNBLOCK, &wake, NULL);
	do
		result = connect(socket, address, len) < 0 ? -errno : 0;
	while (result == -EINTR && !call->cancelled);
	pthread_sigmask(SIG_BLOCK, &wake, NULL);
	call->waiting = false;

	if (result == -EINTR)
		return call->door || has_send_timeout(socket) ? -EINTR : -ERESTARTSYS;
	if (result == -EISCONN && take_unheard(socket_cookie(socket)))
		result = 0;
	if (result == -EALREADY && take_unheard(socket_cookie(socket)))
		result = -EINPROGRESS;
	if (result == 0 || result == -EINPROGRESS)
		call->connected = socket_cookie(socket);
	return result;
}

/* A signal moves the waiting thread from an interruptible sleep to a killable one. */
static bool has_signal(const struct call *call)
{
	auto_buf struct buf status = { 0 };

	read_status(call, &status);
	return strstr(buf_str(&status), "\nState:\tD") &&
	       ((status_number(&status, "\nSigPnd:", 16) |
		 status_number(&status, "\nShdPnd:", 16)) &
		~status_number(&status, "\nSigBlk:", 16));
}

void call_watch(struct call *call)
{
	bool seen_before = call->signal_seen;

	if (!call->waiting)
		return;
	/* Twice in a row: a signal that another thread takes is pending for a moment only. */
	call->signal_seen = !call->door && has_signal(call);
	if ((seen_before && call->signal_seen) || !call_is_live(call))
		call->cancelled = true;
	if (call->cancelled)
		pthread_kill(call->thread, CALL_WAKE_SIGNAL);
}

void call_answer(const struct call *call, int result)
{
	struct seccomp_notif_resp answer = { .id = call->request.id };

	if (result == CALL_ANSWERED)
		return;
	if (result == CALL_CONTINUE)
		answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (result < 0)
		answer.error = result;
	else
		answer.val = result;
	if (TEMP_FAILURE_RETRY(ioctl(call->channel, SECCOMP_IOCTL_NOTIF_SEND, &answer)) < 0 &&
	    call->connected)
		unheard[unheard_next++ % UNHEARD_MAX] = call->connected;
}
