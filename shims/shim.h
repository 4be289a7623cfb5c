/* The shim: stands in for a program inside the jail, and lets the chaperon do the work. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/wire.h"

struct shim {
	int socket;
	int signals;	     /* a signalfd, or -1 until SHIM_RELAY */
	int input;	     /* the pipe that stdin is copied into, or -1 */
	struct buf pending;  /* read from stdin, not yet written there */
	pid_t command;	     /* SHIM_RUN's, or 0 */
	bool command_leads;  /* it has a process group of its own */
	bool command_on_tty; /* and the terminal, which the shim takes back */
};

/* Answers SHIM_READ, SHIM_OPEN, SHIM_ACCESS, SHIM_RESOLVE or SHIM_MAKE_DIRS. */
int files_answer(const struct shim *shim, struct frame *frame, struct err *err);

/* Act on SHIM_RELAY and SHIM_RUN. */
int relay_start(struct shim *shim, struct frame *frame, struct err *err);
int relay_run(struct shim *shim, struct frame *frame, struct err *err);
/* Handles signals and stdin until the chaperon has something to say. */
int relay_wait(struct shim *shim, struct err *err);
