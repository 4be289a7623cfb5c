/* sprio's report of all jobs, cut down to those in scope. 24.05 to 25.11.2 take no list of ids. */
#pragma once

#include "chaperon/query/options.h"
#include "chaperon/slurm/jobs.h"

struct priorities {
	const struct jobs *jobs;
	struct rewrite *rewrite; /* for stderr */
	const char *tag;	 /* NULL with sprio's own formats */
	bool hidden;		 /* the row that is passing */
};

/*
 * A filter for client_call, on a struct priorities. It holds no row back: a limit on what is held
 * would tell the jail, which chooses the rows' width, how many are hidden.
 */
void priorities_filter(struct buf *in, struct buf *out, bool last, void *context);
int priorities_show(struct query *query, const struct jobs *jobs, struct err *err);
