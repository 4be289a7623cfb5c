#include "jail/backend/reaper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/fence.h"
#include "jail/backend/backend.h"
#include "jail/message.h"

#define CHILDREN_PATH "/proc/thread-self/children"
#define CHILDREN_MAX (64U << 20)
/* A process that hangs in a dead file server cannot be killed, and must not hold up sjail. */
#define STOP_TIMEOUT_MS 10000

struct reaper {
	struct jail *jail;
	int control, leash;
	reaper_task *task;
	void *context;
};

/* Orphans come to a subreaper, so killing children until none is left gets every descendant. */
static void kill_descendants(void)
{
	do {
		auto_buf struct buf list = { 0 };
		auto_strv struct strv children = { 0 };
		unsigned long long pid;

		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
		(void)file_read(AT_FDCWD, CHILDREN_PATH, &list, CHILDREN_MAX);
		strv_split(&children, buf_str(&list), " \n");
		strv_each(child, &children)
			if (text_to_uint(*child, INT32_MAX, &pid) && pid > 1)
				kill((pid_t)pid, SIGKILL);
	} while (wait(NULL) > 0);
}

static void watch(int leash, pid_t first)
{
	auto_fd int signals = -1;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	signals = signalfd(-1, &child, SFD_CLOEXEC);
	while (signals >= 0) {
		struct pollfd fds[] = { { leash, POLLIN, 0 }, { signals, POLLIN, 0 } };
		struct signalfd_siginfo info;
		pid_t pid;

		if (poll(fds, ARRAY_LEN(fds), -1) < 0 || fds[0].revents ||
		    read(signals, &info, sizeof(info)) < 0)
			return;
		while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
			if (pid == first)
				return;
	}
}

static void become_reaper(const struct reaper *reaper)
{
	struct stage *stage = &reaper->jail->stage;
	struct err err = { 0 };
	pid_t first = -1;

	close(reaper->jail->control);
	close(reaper->jail->reaper);
	if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		err_errno(&err, "cannot start the jail's reaper");
	else
		first = reaper->task(reaper->jail, reaper->control, reaper->context, &err);
	if (first < 0)
		message_send_error(reaper->control, MESSAGE_UNAVAILABLE, &err);
	(void)fd_close_from(0, (int[]){ reaper->leash, stage->fd }, 2);
	/* Without a PID namespace, the jail can read this process's command line. */
	(void)process_wipe("sjail-reaper", &err);
	if (first > 0)
		watch(reaper->leash, first);
	kill_descendants();
	stage_remove(stage);
	_exit(0);
}

static pid_t fork_reaper(const struct reaper *reaper, struct err *err)
{
	pid_t pid = fork();

	if (pid == 0)
		become_reaper(reaper);
	return pid < 0 ? err_errno(err, "cannot start the jail's reaper") : pid;
}

static int fork_in_fence(void *reaper, struct err *err)
{
	return fork_reaper(reaper, err) < 0 ? -1 : 0;
}

int reaper_start(struct jail *jail, int control, reaper_task *task, void *context,
		 const struct guard *guard, struct err *err)
{
	struct reaper reaper = {
		.jail = jail, .control = control, .task = task, .context = context
	};
	const struct fence_hooks hooks = { .context = &reaper,
					   .start = fork_in_fence,
					   .guard = guard };
	auto_fd int leash = -1;
	int ends[2];
	pid_t pid;

	if (access(CHILDREN_PATH, R_OK) < 0) {
		err_set(err, "this kernel cannot list a process's children (CONFIG_PROC_CHILDREN)");
		return BACKEND_UNAVAILABLE;
	}
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot start the jail's reaper");
	jail->reaper = ends[0];
	leash = reaper.leash = ends[1];
	/* Yama lets the fence reach into a task only if it is the task's ancestor. */
	if (jail->network == NETWORK_FENCED)
		return jail_start_fence(jail, &hooks, err);
	pid = fork_reaper(&reaper, err);
	jail->pid = pid < 0 ? 0 : pid;
	return pid < 0 ? -1 : 0;
}

struct program {
	char *const *argv, *const *env;
	int extra;
};

static pid_t run_program(const struct jail *jail, int control, void *context, struct err *err)
{
	const struct program *program = context;
	const int fds[] = { -1, jail->log, jail->log, control, program->extra };

	return spawn_start(&(struct spawn){ .path = program->argv[0],
					    .argv = program->argv,
					    .env = program->env,
					    .fds = fds,
					    .fd_count = ARRAY_LEN(fds) },
			   err);
}

int reaper_run(struct jail *jail, int control, char *const *argv, char *const *env, int extra,
	       struct err *err)
{
	jail->log = memfd_create("log", MFD_CLOEXEC);
	if (jail->log < 0)
		return err_errno(err, "cannot run %s", argv[0]);
	return reaper_start(jail, control, run_program, &(struct program){ argv, env, extra }, NULL,
			    err);
}

void reaper_stop(struct jail *jail)
{
	if (jail->reaper >= 0 && shutdown(jail->reaper, SHUT_WR) == 0)
		fd_wait(jail->reaper, POLLIN, STOP_TIMEOUT_MS);
	fd_release(&jail->reaper);
	fd_release(&jail->log);
}
