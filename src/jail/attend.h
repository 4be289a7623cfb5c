/* Having init start a task, and standing in for it outside: signals, job control, the terminal. */
#pragma once

#include "jail/input.h"
#include "jail/instance.h"
#include "jail/terminal.h"

struct attendant {
	int init;	   /* the connection to init */
	struct jail *jail; /* to supervise meanwhile, or NULL */
	struct terminal terminal;
	struct input input;
	bool asked_to_stop;
	bool interrupted; /* by the outer terminal itself, while it was not raw */
};

/* Returns 0 once the task has been executed. Every signal must be blocked. */
int attend_start(struct attendant *attendant, struct launch *launch, struct err *err);
/* Returns the task's wait status when it has ended. The caller then closes the terminal. */
int attend_wait(struct attendant *attendant, struct err *err);
