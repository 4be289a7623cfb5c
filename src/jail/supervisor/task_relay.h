/* Having init start a task, and relaying its signals, job control and terminal. */
#pragma once

#include "jail/supervisor/channel_server.h"
#include "jail/supervisor/instance.h"
#include "jail/supervisor/stdin_pipe.h"
#include "jail/supervisor/terminal.h"

struct task_relay {
	int init;		/* the connection to init */
	struct jail *jail;	/* to supervise meanwhile, or NULL */
	struct channel channel; /* with @jail only */
	struct terminal terminal;
	struct input input;
	long long told_to_end; /* by --stop, at this clock_ms(); or 0 */
	bool asked_to_stop;
	bool interrupted; /* by the outer terminal itself, while it was not raw */
};

/* Returns 0 once the task has been executed. Every signal must be blocked. */
int task_relay_start(struct task_relay *relay, struct launch *launch, struct err *err);
/* Returns the task's wait status when it has ended. The caller then closes the terminal. */
int task_relay_wait(struct task_relay *relay, struct err *err);
/* Drops late signals and restores @signals. After a Ctrl-C, the process will end by SIGINT. */
void task_relay_end_signals(const struct task_relay *relay, int status,
			    const struct signal_state *signals);
