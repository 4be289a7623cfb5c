/* What the waiter copies into the user's output files: Slurm's notices, or lines to be labelled. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct log_copy {
	int from, to;	  /* owned; -1 when unused */
	int followed;	  /* Slurm's descriptor, or 0. @from is opened once its file holds text */
	bool failed;	  /* a write did */
	char *label;	  /* put before each line; NULL for none */
	struct buf begun; /* a line without its end */
};

#define LOG_COPY_NONE ((struct log_copy){ .from = -1, .to = -1 })

/* Follows the file that Slurm opened as the descriptor @stream. Takes @to. */
void log_copy_follow(struct log_copy *copy, int stream, int to);
/* Labels the lines of the pipe @from. Takes both descriptors. */
void log_copy_label(struct log_copy *copy, int from, int to, const char *label);

/* The descriptor to wait on, or -1. */
int log_copy_fd(const struct log_copy *copy);
/* A followed file needs a timer: inotify would take one of the user's 128 instances for each job.
 */
bool log_copy_follows(const struct log_copy *copy);
/* Copies what has arrived. */
void log_copy_run(struct log_copy *copy);
/* Copies the rest, empties a followed file so that only later notices stay in it, and closes. */
void log_copy_finish(struct log_copy *copy);
