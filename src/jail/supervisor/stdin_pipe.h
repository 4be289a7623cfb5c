/*
 * A file on standard input. Through /proc/self/fd/0 the jail could open it anew for writing, on the
 * host's own mount. Where that would matter, the jail gets a pipe and the supervisor fills it.
 */
#pragma once

#include <poll.h>

#include "plan/plan.h"

struct input {
	int reader, writer; /* the pipe's ends; -1 if there is no pipe */
	off_t start, offset;
};

#define INPUT_NONE                         \
	{                                  \
		.reader = -1, .writer = -1 \
	}

/* Returns the descriptor that the task is to have as its standard input, or -1. */
int input_open(struct input *input, const struct plan *plan, struct err *err);
/* Fills one entry for poll(2), and acts on it after. */
struct pollfd input_watch(const struct input *input);
void input_fill(struct input *input, const struct pollfd *fd);
/* Leaves the file's offset after what the task has read. */
void input_close(struct input *input);
