#include "jail/supervisor/helpers.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/wire.h"

/* A helper that dies more often than this is not started until the window has passed. */
#define STARTS_MAX 10
#define STARTS_WINDOW_MS 2000
/* How long helpers get to end their own children and cancel what those held. */
#define GRACE_MS 5000
#define FRAME_TIMEOUT_MS 1000
#define FORK_RETRY_MS 50

void helpers_init(struct helpers *helpers, const struct policy *policy)
{
	*helpers = (struct helpers){
		.policy = policy,
		.list[HELPER_CHAPERON] = { .path = CHAPERON_PATH, .listener = -1, .state = -1 },
		.list[HELPER_PROXY] = { .path = PROXY_PATH, .listener = -1, .state = -1 },
		.frozen_policy = -1,
		.lifeline = { -1, -1 },
	};
}

void helpers_watch(const struct helpers *helpers, struct pollfd *fds)
{
	for (size_t i = 0; i < HELPER_COUNT; i++) {
		const struct helper *helper = &helpers->list[i];

		fds[i] = (struct pollfd){ helper->pid ? -1 : helper->listener, POLLIN, 0 };
	}
}

static int start(struct helpers *helpers, struct helper *helper, struct err *err)
{
	char *const argv[] = { (char *)helper->path, "--serve", NULL };
	int fds[HELPER_FD_COUNT] = { -1, -1, -1 };
	const struct spawn spawn = { .path = helper->path,
				     .argv = argv,
				     .env = helper->env.v,
				     .fds = fds,
				     .fd_count = HELPER_FD_COUNT,
				     .new_session = true };
	long long now = clock_ms();
	pid_t pid;

	if (now - helper->window_start > STARTS_WINDOW_MS) {
		helper->window_start = now;
		helper->starts = 0;
	}
	if (helper->starts == STARTS_MAX) {
		err_set(err, "%s keeps ending", helper->path);
		return err_remedy(err, "run `sjail --doctor` outside the jail");
	}
	helper->starts++;
	if (helpers->frozen_policy < 0)
		helpers->frozen_policy = policy_to_fd(helpers->policy, err);
	if (helpers->frozen_policy < 0)
		return -1;
	if (helpers->lifeline[0] < 0 && pipe2(helpers->lifeline, O_CLOEXEC) < 0)
		return err_errno(err, "cannot run %s", helper->path);
	fds[HELPER_FD_LISTEN] = helper->listener;
	fds[HELPER_FD_POLICY] = helpers->frozen_policy;
	fds[HELPER_FD_LIFELINE] = helpers->lifeline[0];
	fds[HELPER_FD_STATE] = helper->state;
	pid = spawn_start(&spawn, err);
	if (pid < 0)
		return err->remedy[0] ? -1 :
					err_remedy(err, "run `sjail --doctor` outside the jail");
	helper->pid = pid;
	return 0;
}

/*
 * A client may have sent a socket that makes close(2) linger for as long as it likes, which a
 * process's exit does not. So a child takes the connection, and is reaped as the helper would be.
 */
static void drop_connection(struct helper *helper)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(accept(helper->listener, NULL, NULL) < 0);
	if (pid < 0) {
		/* The client still waits, so we must not spin. */
		poll(NULL, 0, FORK_RETRY_MS);
		return;
	}
	(void)setpgid(pid, pid);
	helper->pid = pid;
}

/* Closes one waiting connection, so that its client fails rather than hangs. */
static void turn_away(struct helper *helper)
{
	auto_frame struct frame frame = { 0 };
	struct err ignored;

	if (fd_wait(helper->listener, POLLIN, 0) <= 0)
		return;
	if (!helper->framed)
		drop_connection(helper);
	else if (wire_receive(helper->listener, &frame, FRAME_TIMEOUT_MS, &ignored) == 0)
		fd_release(&helper->listener);
}

void helpers_serve(struct helpers *helpers, const struct pollfd *fds)
{
	for (size_t i = 0; i < HELPER_COUNT; i++) {
		struct helper *helper = &helpers->list[i];
		struct err err;

		if (!fds[i].revents || start(helpers, helper, &err) == 0)
			continue;
		if (!helper->reported)
			err_report(STDERR_FILENO, "sjail", &err);
		helper->reported = true;
		turn_away(helper);
	}
}

void helpers_reap(struct helpers *helpers)
{
	for (size_t i = 0; i < HELPER_COUNT; i++) {
		struct helper *helper = &helpers->list[i];

		if (helper->pid && waitpid(helper->pid, NULL, WNOHANG) != 0)
			helper->pid = 0;
	}
}

/* Waits without reaping, so that the pid still names the helper's process group. */
static void await_end(pid_t pid, long long deadline)
{
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (;;) {
		long long left = deadline - clock_ms();
		const struct timespec timeout = { left / 1000, left % 1000 * 1000000 };
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
		    info.si_pid || left <= 0)
			return;
		sigtimedwait(&child, NULL, &timeout);
	}
}

void helpers_end(struct helpers *helpers)
{
	long long deadline = clock_ms() + GRACE_MS;

	fd_release(&helpers->lifeline[0]);
	fd_release(&helpers->lifeline[1]);
	fd_release(&helpers->frozen_policy);
	for (size_t i = 0; i < HELPER_COUNT; i++) {
		struct helper *helper = &helpers->list[i];

		unix_release_listener(&helper->listener);
		fd_release(&helper->state);
		strv_free(&helper->env);
		if (!helper->pid)
			continue;
		await_end(helper->pid, deadline);
		kill(-helper->pid, SIGKILL);
		spawn_wait(helper->pid);
		helper->pid = 0;
	}
}
