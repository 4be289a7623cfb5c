#include "jail/init/launch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/fence.h"
#include "jail/message.h"
#include "jail/relocation.h"
#include "jail/seccomp/filter.h"

void launch_free(struct launch *launch)
{
	strv_free(&launch->argv);
	strv_free(&launch->env);
	str_replace(&launch->cwd, NULL);
	buf_free(&launch->filter);
	buf_free(&launch->traits);
}

int launch_inherit(struct launch *launch, int fd, struct err *err)
{
	struct stat st;

	if (launch->fd_count == LAUNCH_FDS_MAX)
		return err_set(err, "a task can inherit at most %d descriptors", LAUNCH_FDS_MAX);
	if (fstat(fd, &st) < 0)
		return err_errno(err, "cannot pass on descriptor %d", fd);
	if (S_ISDIR(st.st_mode)) {
		err_set(err, "descriptor %d is a directory, which would lead out of the jail", fd);
		return err_remedy(err, "redirect it to a file, a pipe or /dev/null");
	}
	launch->fds[launch->fd_count] = fd;
	launch->numbers[launch->fd_count++] = fd;
	return 0;
}

void launch_record_traits(struct launch *launch)
{
	struct launch_traits traits = { .umask = umask(0) };

	umask(traits.umask);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &traits.limits[resource]);
	sched_getaffinity(0, sizeof(traits.cpus), traits.cpus);
	buf_add(&launch->traits, &traits, sizeof(traits));
}

/* The jail was started by a sibling with the same hard limits; if not, the lower ones stay. */
static void adopt_traits(const struct buf *recorded)
{
	struct launch_traits traits;

	if (recorded->len != sizeof(traits))
		return;
	memcpy(&traits, recorded->data, sizeof(traits));
	umask(traits.umask);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		setrlimit(resource, &traits.limits[resource]);
	sched_setaffinity(0, sizeof(traits.cpus), traits.cpus);
}

static void put_fd(struct buf *body, int fd, int *fds, size_t *count)
{
	wire_put_int(body, fd < 0 ? -1 : (int64_t)*count);
	if (fd >= 0)
		fds[(*count)++] = fd;
}

static int get_fd(struct frame *frame)
{
	int64_t index = frame_int(frame);

	if (index >= (int64_t)frame->fd_count)
		frame->broken = true;
	return index < 0 || frame->broken ? -1 : frame->fds[index];
}

int launch_send(int socket, uint16_t type, const struct launch *launch, struct err *err)
{
	auto_buf struct buf body = { 0 };
	int fds[WIRE_FDS_MAX];
	size_t count = 0;

	wire_put_list(&body, launch->argv.v);
	wire_put_list(&body, launch->env.v);
	wire_put_str(&body, launch->cwd);
	wire_put_bytes(&body, buf_str(&launch->filter), launch->filter.len);
	wire_put_bytes(&body, buf_str(&launch->traits), launch->traits.len);
	wire_put_int(&body, launch->processes);
	wire_put_int(&body, launch->memory_mb);
	wire_put_int(&body, launch->shared_host);
	wire_put_int(&body, (int64_t)launch->signals.ignored);
	wire_put_int(&body, (int64_t)launch->signals.blocked);
	wire_put_int(&body, launch->foreground);
	put_fd(&body, launch->fence, fds, &count);
	put_fd(&body, launch->terminal, fds, &count);
	wire_put_int(&body, (int64_t)launch->fd_count);
	for (size_t i = 0; i < launch->fd_count; i++) {
		put_fd(&body, launch->fds[i], fds, &count);
		wire_put_int(&body, launch->numbers[i]);
	}
	if (wire_send(socket, type, &body, fds, count) < 0)
		return err_errno(err, "cannot hand the command to the jail");
	return 0;
}

int launch_from_frame(struct launch *launch, struct frame *frame, struct err *err)
{
	uint64_t count;

	frame_list(frame, &launch->argv);
	frame_list(frame, &launch->env);
	launch->cwd = frame_str(frame);
	frame_bytes(frame, &launch->filter);
	frame_bytes(frame, &launch->traits);
	launch->processes = frame_int(frame);
	launch->memory_mb = frame_int(frame);
	launch->shared_host = frame_int(frame);
	launch->signals.ignored = (uint64_t)frame_int(frame);
	launch->signals.blocked = (uint64_t)frame_int(frame);
	launch->foreground = frame_int(frame);
	launch->fence = get_fd(frame);
	launch->terminal = get_fd(frame);
	count = (uint64_t)frame_int(frame);
	for (; launch->fd_count < count && launch->fd_count < LAUNCH_FDS_MAX; launch->fd_count++) {
		launch->fds[launch->fd_count] = get_fd(frame);
		launch->numbers[launch->fd_count] = (int)frame_int(frame);
	}
	return frame_done(frame) ? 0 : err_set(err, "the request to start a task is malformed");
}

/*
 * Leaves only the task's descriptors and *@report. Close-on-exec would be too late: execve can be
 * asked to run /proc/self/fd/N.
 */
static int place_fds(const struct launch *launch, int *report)
{
	int copies[LAUNCH_FDS_MAX], keep[LAUNCH_FDS_MAX + 1], above = 0, moved;

	for (size_t i = 0; i < launch->fd_count; i++) {
		keep[i] = launch->numbers[i];
		above = keep[i] >= above ? keep[i] + 1 : above;
	}
	moved = fcntl(*report, F_DUPFD_CLOEXEC, above);
	if (moved < 0)
		return -1;
	keep[launch->fd_count] = *report = moved;
	for (size_t i = 0; i < launch->fd_count; i++) {
		copies[i] = fcntl(launch->fds[i], F_DUPFD_CLOEXEC, above);
		if (copies[i] < 0)
			return -1;
	}
	for (size_t i = 0; i < launch->fd_count; i++)
		if (dup2(copies[i], launch->numbers[i]) < 0)
			return -1;
	return fd_close_from(0, keep, launch->fd_count + 1);
}

int launch_command(char *const *argv, struct err *err)
{
	execvp(argv[0], argv);
	if (errno == ENOENT && access(argv[0], F_OK) < 0) {
		err_set(err, "%s: command not found", argv[0]);
		err_remedy(err, "if it exists outside the jail, add its directory with --ro");
		err->status = EXIT_NOT_FOUND;
		return -1;
	}
	if (errno == ENOENT && !strchr(argv[0], '/')) {
		err_set(err, "%s: command not found", argv[0]);
		err_remedy(err, "to run the file in this directory, write ./%s", argv[0]);
		err->status = EXIT_NOT_FOUND;
		return -1;
	}
	err_errno(err, "cannot run %s", argv[0]);
	if (err->errnum == ENOENT)
		err_remedy(err, "its interpreter is not in the jail: add that directory with --ro");
	err->status = err->errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return -1;
}

/*
 * A payload that names /proc/self/exe as its interpreter gets this program's file, on the mount
 * that it was started from. If the user can change it there, so could the jail.
 */
static bool own_program_is_exposed(void)
{
	if (faccessat(AT_FDCWD, "/proc/self/exe", W_OK, 0) == 0)
		return true;

	struct statvfs mount;
	struct stat st;

	if (stat("/proc/self/exe", &st) < 0)
		return true;
	return st.st_uid == getuid() &&
	       (statvfs("/proc/self/exe", &mount) < 0 || !(mount.f_flag & ST_RDONLY));
}

static int run_by_trampoline(const struct launch *launch, struct err *err)
{
	auto_strv struct strv argv = { 0 };

	strv_push(&argv, INIT_NAME);
	strv_push(&argv, "--exec");
	strv_extend(&argv, launch->argv.v);
	execv(INSIDE_LIBEXEC "/" INIT_NAME, argv.v);
	err_errno(err, "cannot run %s", PKGLIBEXECDIR "/" INIT_NAME);
	return err_remedy(err, "install sjail again");
}

/* The plan cannot know where a backend has put the door, or that a host needs the fence. */
static int enter_fence(const struct launch *launch, struct strv *env, struct err *err)
{
	auto_free char *door = xstrdup(DOOR_DIR), *library = xstrdup(DOOR_LIBRARY);

	if (launch->fence < 0)
		return launch->shared_host ?
			       err_set(err, "a jail without namespaces needs the fence") :
			       0;
	relocation_carry_path(&door, NULL, env->v);
	relocation_carry_path(&library, NULL, env->v);
	if (!streq(door, DOOR_DIR))
		env_set(env, DOOR_VARIABLE, door);
	fence_preload(env, library);
	return fence_enter(launch->fence, door, launch->shared_host, err);
}

static int become_task(const struct launch *launch, int *report, struct err *err)
{
	bool exposed = !launch->shared_host && own_program_is_exposed();
	auto_strv struct strv env = { 0 };

	if (!launch->argv.n)
		return err_set(err, "there is no command to run");
	strv_extend(&env, launch->env.v);
	if (enter_fence(launch, &env, err) < 0)
		return -1;
	if (place_fds(launch, report) < 0)
		return err_errno(err, "cannot set up the command's descriptors");
	if (chdir(launch->cwd) < 0)
		return err_errno(err, "cannot enter %s in the jail", launch->cwd);
	adopt_traits(&launch->traits);
	if (process_limit(launch->processes, launch->memory_mb, err) < 0)
		return -1;
	environ = (char **)strv_array(&env);
	signals_restore(&launch->signals);
	if (filter_load(&launch->filter, err) < 0)
		return -1;
	return exposed ? run_by_trampoline(launch, err) : launch_command(launch->argv.v, err);
}

void launch_exec(const struct launch *launch, int report)
{
	struct err err = { 0 };

	become_task(launch, &report, &err);
	message_send_error(report, MESSAGE_ERROR, &err);
	_exit(err.status ? err.status : EXIT_SJAIL);
}

int launch_await(int report, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	int got = wire_receive(report, &frame, -1, err);

	return got <= 0 ? got : message_to_error(&frame, err);
}
