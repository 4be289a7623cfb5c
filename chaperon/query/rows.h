/*
 * A client's list of jobs, scoped in one pass. The client is given the user's format behind a tag
 * of ours, so each row says whose it is, and no job can slip in between two questions.
 */
#pragma once

#include "chaperon/query/options.h"

struct rows {
	struct rewrite *rewrite;
	const char *start, *end; /* random marks around each tag; NULL if a row is a line */
	bool hidden;		 /* the row that is passing */
	struct buf shown;	 /* what has passed, and waits to be rewritten */
};

/* A filter for client_call, on a struct rows. It keeps the rows in scope, without their tags. */
void rows_filter(struct buf *in, struct buf *out, bool last, void *context);
/*
 * Runs squeue or sprio, and shows the rows in scope. @format is for --Format if @named. If it is
 * NULL, each row must be a line that starts with its job's id, as in sprio's own formats.
 */
int rows_run(struct query *query, const char *format, bool named, struct err *err);
