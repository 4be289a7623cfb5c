#include "fence/file_guard.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/monitor.h"

#define PAGE 4096 /* every real page size is a multiple */
#define ANCESTORS_MAX 1024
#define CPU_SETS_MAX 8 /* of 1024 CPUs each */
#define NONE (-1)

enum change {
	CHANGE_MODE,
	CHANGE_OWNER,
	CHANGE_LENGTH,
	CHANGE_SECONDS,
	CHANGE_MICROSECONDS,
	CHANGE_NANOSECONDS,
	CHANGE_SET_ATTRIBUTE,
	CHANGE_REMOVE_ATTRIBUTE,
};

/* @fd, @path and @flags are the positions of those arguments. The new values follow the file. */
static const struct guarded_call {
	int number;
	enum change change;
	int fd, path, flags;
	bool no_follow;
} calls[] = {
#ifdef SYS_chmod
	{ SYS_chmod, CHANGE_MODE, NONE, 0, NONE, false },
	{ SYS_chown, CHANGE_OWNER, NONE, 0, NONE, false },
	{ SYS_lchown, CHANGE_OWNER, NONE, 0, NONE, true },
	{ SYS_utime, CHANGE_SECONDS, NONE, 0, NONE, false },
	{ SYS_utimes, CHANGE_MICROSECONDS, NONE, 0, NONE, false },
	{ SYS_futimesat, CHANGE_MICROSECONDS, 0, 1, NONE, false },
#endif
	{ SYS_fchmod, CHANGE_MODE, 0, NONE, NONE, false },
	{ SYS_fchmodat, CHANGE_MODE, 0, 1, NONE, false },
	{ SYS_fchown, CHANGE_OWNER, 0, NONE, NONE, false },
	{ SYS_fchownat, CHANGE_OWNER, 0, 1, 4, false },
	{ SYS_truncate, CHANGE_LENGTH, NONE, 0, NONE, false },
	{ SYS_utimensat, CHANGE_NANOSECONDS, 0, 1, 3, false },
	{ SYS_setxattr, CHANGE_SET_ATTRIBUTE, NONE, 0, NONE, false },
	{ SYS_lsetxattr, CHANGE_SET_ATTRIBUTE, NONE, 0, NONE, true },
	{ SYS_fsetxattr, CHANGE_SET_ATTRIBUTE, 0, NONE, NONE, false },
	{ SYS_removexattr, CHANGE_REMOVE_ATTRIBUTE, NONE, 0, NONE, false },
	{ SYS_lremovexattr, CHANGE_REMOVE_ATTRIBUTE, NONE, 0, NONE, true },
	{ SYS_fremovexattr, CHANGE_REMOVE_ATTRIBUTE, 0, NONE, NONE, false },
};
_Static_assert(ARRAY_LEN(calls) < GUARD_CALLS_MAX, "GUARD_CALLS_MAX is too small");

/* The new values, copied out of the task. */
struct values {
	uint64_t plain[4];
	struct timespec times[2];
	bool now;
	char name[XATTR_NAME_MAX + 1];
	struct buf data;
};

size_t guard_list_calls(int *numbers)
{
	for (size_t i = 0; i < ARRAY_LEN(calls); i++)
		numbers[i] = calls[i].number;
	numbers[ARRAY_LEN(calls)] = SYS_sched_setaffinity;
	return ARRAY_LEN(calls) + 1;
}

static int fail(int errnum)
{
	errno = errnum;
	return -1;
}

static int copy_in(pid_t pid, uint64_t address, void *to, size_t len)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	const struct iovec local = { to, len }, remote = { (void *)(uintptr_t)address, len };

	return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)len ? 0 : fail(EFAULT);
}

static int copy_string(pid_t pid, uint64_t address, char *to, size_t size)
{
	for (size_t have = 0, part; have < size; have += part) {
		part = PAGE - (address + have) % PAGE;
		part = part < size - have ? part : size - have;
		if (copy_in(pid, address + have, to + have, part) < 0)
			return -1;
		if (memchr(to + have, '\0', part))
			return 0;
	}
	return fail(ENAMETOOLONG);
}

static int open_descriptor(pid_t pid, int number)
{
	auto_free char *path = number == AT_FDCWD ? xasprintf("/proc/%d/cwd", pid) :
						    xasprintf("/proc/%d/fd/%d", pid, number);
	int fd = open(path, O_PATH | O_CLOEXEC);

	return fd < 0 && errno == ENOENT ? fail(EBADF) : fd;
}

static int open_path(pid_t pid, int dir_number, const char *path, bool no_follow)
{
	static const char own_fds[] = "/proc/self/fd/";
	unsigned long long number;
	auto_fd int dir = -1;
	int fd;

	/* This is how libc changes a file that it has opened with O_PATH. */
	if (!no_follow && starts_with(path, own_fds) &&
	    text_to_uint(path + strlen(own_fds), INT_MAX, &number))
		return open_descriptor(pid, (int)number);
	if (path[0] != '/') {
		dir = open_descriptor(pid, dir_number);
		if (dir < 0)
			return -1;
	}
	fd = monitor_open_path(dir, path, no_follow ? O_NOFOLLOW : 0, 0);
	return fd < 0 ? fail(-fd) : fd;
}

static int open_file(const struct guarded_call *form, const struct seccomp_notif *call)
{
	const __u64 *args = call->data.args;
	int fd = form->fd == NONE ? AT_FDCWD : (int)args[form->fd];
	int flags = form->flags == NONE ? 0 : (int)args[form->flags];
	pid_t pid = (pid_t)call->pid;
	char path[PATH_MAX];

	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return fail(EINVAL);
	if (form->path == NONE || (form->fd != NONE && !args[form->path]))
		return fd < 0 ? fail(EBADF) : open_descriptor(pid, fd);
	if (copy_string(pid, args[form->path], path, sizeof(path)) < 0)
		return -1;
	if (!path[0] && (flags & AT_EMPTY_PATH))
		return open_descriptor(pid, fd);
	return open_path(pid, fd, path, form->no_follow || (flags & AT_SYMLINK_NOFOLLOW));
}

static int copy_times(struct values *values, enum change change, pid_t pid)
{
	int64_t raw[4] = { 0 };
	bool seconds = change == CHANGE_SECONDS;

	values->now = !values->plain[0];
	if (values->now)
		return 0;
	if (copy_in(pid, values->plain[0], raw, seconds ? sizeof(raw) / 2 : sizeof(raw)) < 0)
		return -1;
	for (size_t i = 0; i < 2; i++) {
		struct timespec *time = &values->times[i];

		*time = seconds ? (struct timespec){ raw[i], 0 } :
				  (struct timespec){ raw[2 * i], raw[2 * i + 1] };
		if (change != CHANGE_MICROSECONDS)
			continue;
		if (time->tv_nsec < 0 || time->tv_nsec >= 1000000)
			return fail(EINVAL);
		time->tv_nsec *= 1000;
	}
	return 0;
}

static int copy_values(struct values *values, const struct guarded_call *form,
		       const struct seccomp_notif *call)
{
	int first = 1 + (form->path == NONE ? form->fd : form->path);
	enum change change = form->change;
	pid_t pid = (pid_t)call->pid;
	size_t size;

	memcpy(values->plain, call->data.args + first, sizeof(values->plain));
	if (change == CHANGE_SECONDS || change == CHANGE_MICROSECONDS ||
	    change == CHANGE_NANOSECONDS)
		return copy_times(values, change, pid);
	if (change != CHANGE_SET_ATTRIBUTE && change != CHANGE_REMOVE_ATTRIBUTE)
		return 0;
	if (copy_string(pid, values->plain[0], values->name, sizeof(values->name)) < 0)
		return errno == ENAMETOOLONG ? fail(ERANGE) : -1;
	size = change == CHANGE_SET_ATTRIBUTE ? values->plain[2] : 0;
	if (size > XATTR_SIZE_MAX)
		return fail(E2BIG);
	if (size && copy_in(pid, values->plain[1], buf_reserve(&values->data, size), size) < 0)
		return -1;
	return 0;
}

static int apply(enum change change, int fd, const struct values *values)
{
	const struct fd_name file = fd_name(fd);
	const uint64_t *plain = values->plain;

	switch (change) {
	case CHANGE_MODE:
		return chmod(file.text, (mode_t)plain[0]);
	case CHANGE_OWNER:
		return fchownat(fd, "", (uid_t)plain[0], (gid_t)plain[1], AT_EMPTY_PATH);
	case CHANGE_LENGTH:
		return truncate(file.text, (off_t)plain[0]);
	case CHANGE_SECONDS:
	case CHANGE_MICROSECONDS:
	case CHANGE_NANOSECONDS:
		return utimensat(AT_FDCWD, file.text, values->now ? NULL : values->times, 0);
	case CHANGE_SET_ATTRIBUTE:
		return setxattr(file.text, values->name, values->data.data, plain[2],
				(int)plain[3]);
	case CHANGE_REMOVE_ATTRIBUTE:
		return removexattr(file.text, values->name);
	}
	return fail(ENOSYS);
}

/* Landlock lets no file be linked or moved into a tree from outside, so its path tells. */
static bool lies_in(const struct strv *trees, int fd)
{
	auto_free char *path = fd_path(fd);

	strv_each(tree, trees)
		if (path && path_within(path, *tree))
			return true;
	return false;
}

static int handle(const struct guard *guard, const struct guarded_call *form, int listener,
		  const struct seccomp_notif *call, struct values *values)
{
	auto_fd int fd = open_file(form, call);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || copy_values(values, form, call) < 0)
		return -1;
	/* If the task has died, its pid may have been another process's by now. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
		return -1;
	if (st.st_nlink && !lies_in(&guard->writable, fd))
		return fail(EACCES);
	if (form->change == CHANGE_MODE && S_ISLNK(st.st_mode))
		return fail(EOPNOTSUPP);
	return apply(form->change, fd, values);
}

static pid_t parent_of(pid_t pid)
{
	auto_fd int fd = monitor_open_process(pid, "stat");
	auto_buf struct buf text = { 0 };
	const char *name_end;

	if (fd < 0 || buf_read_all(&text, fd, PAGE) < 0)
		return -1;
	name_end = strrchr(buf_str(&text), ')');
	return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : -1;
}

/* Every process of the jail descends from this one. */
static bool is_in_jail(pid_t pid)
{
	for (int depth = 0; pid > 1 && depth < ANCESTORS_MAX; depth++) {
		pid = parent_of(pid);
		if (pid == getpid())
			return true;
	}
	return false;
}

/* Threads are pinned by their id, so seccomp cannot tell them from other programs. */
static int set_affinity(int listener, const struct seccomp_notif *call)
{
	const __u64 *args = call->data.args;
	pid_t target = (pid_t)args[0] ? (pid_t)args[0] : (pid_t)call->pid;
	cpu_set_t cpus[CPU_SETS_MAX];
	size_t size = (uint32_t)args[1] < sizeof(cpus) ? (uint32_t)args[1] : sizeof(cpus);

	if (copy_in((pid_t)call->pid, args[2], cpus, size) < 0)
		return -1;
	if (!is_in_jail(target))
		return fail(EPERM);
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
		return -1;
	return sched_setaffinity(target, size, cpus);
}

long guard_handle(const struct guard *guard, int listener, const struct seccomp_notif *call)
{
	if (call->data.nr == SYS_sched_setaffinity)
		return set_affinity(listener, call) < 0 ? -errno : 0;
	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		struct values values = { 0 };
		long result;

		if (calls[i].number != call->data.nr)
			continue;
		result = handle(guard, &calls[i], listener, call, &values) < 0 ? -errno : 0;
		buf_free(&values.data);
		return result;
	}
	return -ENOSYS;
}

/* The length of the innermost of @trees that holds @path, or 0. */
static size_t depth_in(const struct strv *trees, const char *path)
{
	size_t depth = 0;

	strv_each(tree, trees)
		if (path_within(path, *tree) && strlen(*tree) > depth)
			depth = strlen(*tree);
	return depth;
}

bool guard_may_connect(const struct guard *guard, int socket_file)
{
	auto_free char *path = fd_path(socket_file);

	return path && depth_in(&guard->visible, path) > depth_in(&guard->hidden, path);
}
