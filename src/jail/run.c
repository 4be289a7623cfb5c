/* A jail for one command, on the caller's terminal. */
#include <stdlib.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "jail/aside_watcher.h"
#include "jail/attend.h"

static int run_command(struct attendant *attendant, char *const *argv,
		       const struct signal_state *signals, struct err *err)
{
	struct launch *launch = &attendant->jail->launch;

	strv_extend(&launch->argv, argv);
	launch->signals = *signals;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (launch_inherit(launch, fd, err) < 0)
			return -1;
	launch->fds[STDIN_FILENO] = input_open(&attendant->input, attendant->jail->spec->plan, err);
	if (launch->fds[STDIN_FILENO] < 0)
		return -1;
	attendant->init = attendant->jail->control;
	return attend_start(attendant, launch, err) < 0 ? -1 : attend_wait(attendant, err);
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
static void pass_on_interrupt(const struct attendant *attendant)
{
	if (attendant->terminal.typed_interrupt)
		kill(0, SIGINT);
	if (attendant->terminal.typed_interrupt || attendant->interrupted)
		(void)atexit(end_by_interrupt);
}

int jail_run(const struct jail_spec *spec, char *const *argv, struct err *err)
{
	struct jail jail;
	struct attendant attendant = { .jail = &jail,
				       .terminal = TERMINAL_NONE,
				       .input = INPUT_NONE };
	struct aside_watcher watcher;
	struct signal_state signals;
	int status = -1;

	if (fd_fill_stdio() < 0)
		return err_errno(err, "cannot open /dev/null");
	signals_hold(&signals);
	aside_watcher_start(&watcher, spec);
	if (jail_start(&jail, spec, err) == 0)
		status = run_command(&attendant, argv, &signals, err);
	terminal_close(&attendant.terminal);
	jail_stop(&jail);
	aside_watcher_finish(&watcher);
	input_close(&attendant.input);
	if (status >= 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
		pass_on_interrupt(&attendant);
	discard_pending_signals();
	signals_restore(&signals);
	return status;
}
