/* A jail for one command, on the caller's terminal. */
#include <stdlib.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "jail/backend/backend.h"
#include "jail/supervisor/aside_watcher.h"
#include "jail/supervisor/publish.h"
#include "jail/supervisor/task_relay.h"

static int run_command(struct task_relay *relay, char *const *argv,
		       const struct signal_state *signals, struct err *err)
{
	struct launch *launch = &relay->jail->launch;

	/* From here on, it is the command that waits. */
	stall_watchdog_stop();
	strv_extend(&launch->argv, argv);
	launch->signals = *signals;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (launch_inherit(launch, fd, err) < 0)
			return -1;
	launch->fds[STDIN_FILENO] = input_open(&relay->input, relay->jail->spec->plan, err);
	if (launch->fds[STDIN_FILENO] < 0)
		return -1;
	relay->init = relay->jail->control;
	return task_relay_start(relay, launch, err) < 0 ? -1 : task_relay_wait(relay, err);
}

/* Signals that came too late for the command must not end sjail before it has reported. */
static void discard_pending_signals(void)
{
	const struct timespec now = { 0 };
	sigset_t all;

	sigfillset(&all);
	while (sigtimedwait(&all, NULL, &now) > 0)
		continue;
}

static void end_by_interrupt(void)
{
	exit_as(W_EXITCODE(0, SIGINT));
}

/* A script that is waiting for sjail ends only if it got the Ctrl-C too, and sjail dies of it. */
static void pass_on_interrupt(const struct task_relay *relay)
{
	if (relay->terminal.typed_interrupt)
		kill(0, SIGINT);
	if (relay->terminal.typed_interrupt || relay->interrupted)
		(void)atexit(end_by_interrupt);
}

void task_relay_end_signals(const struct task_relay *relay, int status,
			    const struct signal_state *signals)
{
	if (status >= 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
		pass_on_interrupt(relay);
	discard_pending_signals();
	signals_restore(signals);
}

static void watch_for_stall_at_end(int status)
{
	stall_watchdog_start(&(struct stall_watch){
		.fd = STDERR_FILENO,
		.prefix = "sjail: warning",
		.remedy = "the jail has ended; when the filesystem answers, run `sjail true` here "
			  "to hear of changes to protected files",
		.give_up_seconds = STALL_GIVE_UP_SECONDS,
		.status = status < 0 ? EXIT_SJAIL : status_to_exit(status) });
}

int jail_run(const struct jail_spec *spec, char *const *argv, struct err *err)
{
	struct jail jail;
	struct task_relay relay = { .jail = &jail, .terminal = TERMINAL_NONE, .input = INPUT_NONE };
	struct aside_watcher watcher;
	struct signal_state signals;
	pid_t publisher = -1;
	int status = -1;

	if (fd_fill_stdio() < 0)
		return err_errno(err, "cannot open /dev/null");
	signals_hold(&signals);
	aside_watcher_start(&watcher, spec, NULL);
	if (jail_start(&jail, spec, err) == 0)
		publisher = publish_start(&jail, err);
	if (publisher >= 0) {
		channel_open(&relay.channel, &jail, &relay.terminal);
		status = run_command(&relay, argv, &signals, err);
		channel_close(&relay.channel);
		publish_stop(publisher);
	}
	terminal_close(&relay.terminal);
	watch_for_stall_at_end(status);
	if (status >= 0 && spec->last_look && jail.backend->own_root)
		spec->last_look(spec->policy, jail.root);
	jail_stop(&jail);
	aside_watcher_finish(&watcher);
	input_close(&relay.input);
	task_relay_end_signals(&relay, status, &signals);
	return status;
}
