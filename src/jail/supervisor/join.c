/* A task's way into its step's jail. */
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "jail/message.h"
#include "jail/supervisor/task_relay.h"

/* What the keeper sent: namespaces, or a connection to init. */
struct way_in {
	int fds[LAUNCH_FDS_MAX];
	size_t count;
};

static void fail(int report, const struct err *err) __attribute__((noreturn));
static void fail(int report, const struct err *err)
{
	message_send_error(report, MESSAGE_ERROR, err);
	_exit(EXIT_SJAIL);
}

/* The parent has no pid in the jail, but its end of @report closes if it has died already. */
static void die_with_parent(int report)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || fd_wait(report, POLLRDHUP, 0) != 0)
		_exit(EXIT_SJAIL);
}

/*
 * Only children land in a PID namespace, so this process is a step between. It gives up all that
 * it can while the jail cannot see it, and makes the task a child of its own parent.
 */
static void enter(const struct way_in *way, const struct launch *launch, int news, int report)
{
	struct err err;
	pid_t pid;

	if (process_wipe(INIT_NAME, &err) < 0)
		fail(news, &err);
	for (size_t i = 0; i < way->count; i++) {
		if (setns(way->fds[i], 0) < 0) {
			err_errno(&err, "cannot join the step's jail");
			fail(news, &err);
		}
	}
	if (process_drop_privileges(&err) < 0)
		fail(news, &err);
	pid = process_clone(CLONE_PARENT);
	if (pid == 0) {
		die_with_parent(report);
		launch_exec(launch, report);
	}
	if (pid < 0) {
		err_errno(&err, "cannot start a task in the step's jail");
		fail(news, &err);
	}
	(void)wire_send_int(news, MESSAGE_STARTED, pid);
	_exit(0);
}

static pid_t start_inside(const struct way_in *way, const struct launch *launch, int *report,
			  struct err *err)
{
	auto_frame struct frame frame = { 0 };
	auto_fd int news = -1;
	pid_t between = spawn_fork(&news);
	int result;

	if (between == 0) {
		close(report[0]);
		enter(way, launch, news, report[1]);
	}
	if (between < 0)
		return err_errno(err, "cannot start a task");
	result = message_expect(news, MESSAGE_STARTED, &frame, err);
	spawn_wait(between);
	return result < 0 ? -1 : (pid_t)frame_int(&frame);
}

static pid_t start_relay(const struct way_in *way, struct launch *launch, int *report,
			 struct err *err)
{
	struct task_relay relay = { .init = way->fds[0], .input = INPUT_NONE };
	struct signal_state unused;
	pid_t pid = fork();
	int status;

	if (pid != 0)
		return pid < 0 ? err_errno(err, "cannot start a task") : pid;
	close(report[0]);
	die_with_parent(report[1]);
	signals_hold(&unused);
	launch_record_traits(launch);
	if (task_relay_start(&relay, launch, err) < 0) {
		terminal_close(&relay.terminal);
		fail(report[1], err);
	}
	/* A pipe must close when the task closes it. */
	(void)fd_close_from(
		0,
		(int[]){ STDERR_FILENO, relay.init, relay.terminal.outer, relay.terminal.master },
		4);
	status = task_relay_wait(&relay, err);
	terminal_close(&relay.terminal);
	if (status >= 0)
		exit_as(status);
	err_report(STDERR_FILENO, "sjail", err);
	_exit(EXIT_SJAIL);
}

static int describe_task(struct launch *launch, const struct jail_task *task, struct err *err)
{
	launch->fd_count = 0;
	strv_extend(&launch->argv, task->argv);
	signals_save(&launch->signals);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (launch_inherit(launch, fd, err) < 0)
			return -1;
	for (size_t i = 0; i < task->keep_count; i++)
		if (launch_inherit(launch, task->keep[i], err) < 0)
			return -1;
	return 0;
}

pid_t jail_join(int keeper, const struct jail_task *task, struct err *err)
{
	auto_launch struct launch launch = LAUNCH_EMPTY;
	auto_frame struct frame frame = { 0 };
	struct way_in way;
	int report[2];
	pid_t pid;

	if (message_expect(keeper, MESSAGE_ENTER, &frame, err) < 0 &&
	    frame.type != MESSAGE_DELEGATE)
		return -1;
	if (launch_from_frame(&launch, &frame, err) < 0)
		return -1;
	way.count = launch.fd_count;
	memcpy(way.fds, launch.fds, sizeof(way.fds));
	if (!way.count)
		return err_set(err, "the step's keeper sent no way into its jail");
	if (describe_task(&launch, task, err) < 0)
		return -1;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, report) < 0)
		return err_errno(err, "cannot start a task");
	pid = frame.type == MESSAGE_ENTER ? start_inside(&way, &launch, report, err) :
					    start_relay(&way, &launch, report, err);
	fd_release(&report[1]);
	if (pid > 0 && launch_await(report[0], err) < 0) {
		spawn_wait(pid);
		pid = -1;
	}
	fd_release(&report[0]);
	return pid;
}
