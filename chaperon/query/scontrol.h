/* scontrol's commands, shared by scontrol.c, which reads, and control.c, which changes jobs. */
#pragma once

#include "chaperon/query/output.h"

struct command {
	struct query *query;
	const char *name;    /* in full */
	const char *cluster; /* NULL: the local one */
	char *const *args;   /* what follows the name; NULL-terminated */
	size_t count;
};

/* Each is a request_handler for one command. */
typedef int command_handler(const struct command *command, struct err *err);

command_handler control_hold, control_requeue, control_notify, control_update;

/* Runs the command's name with the checked @words (which may be NULL) after it. */
int command_run(const struct command *command, const struct strv *words, struct err *err);
