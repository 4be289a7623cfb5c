/* What the waiter copies into the user's output files: Slurm's notices, or lines to be labelled. */
#pragma once

#include "base/buf.h"

struct feed {
	int from, to;	  /* owned; -1 when unused */
	int watch;	  /* readable when a file at @from has grown; -1 for a pipe */
	char *label;	  /* put before each line; NULL for none */
	struct buf begun; /* a line without its end */
};

#define FEED_NONE ((struct feed){ .from = -1, .to = -1, .watch = -1 })

/* Follows the file that Slurm opened as the descriptor @stream. Takes @to. */
void feed_follow(struct feed *feed, int stream, int to);
/* Labels the lines of the pipe @from. Takes both descriptors. */
void feed_label(struct feed *feed, int from, int to, const char *label);

/* The descriptor to wait on, or -1. */
int feed_fd(const struct feed *feed);
/* Copies what has arrived. */
void feed_copy(struct feed *feed);
/* Copies the rest, empties a followed file so that only later notices stay in it, and closes. */
void feed_finish(struct feed *feed);
