/* sacct's report of a span of time, scoped in one pass: naming every id costs their square. */
#pragma once

#include "chaperon/query/options.h"

#define SACCT_ROWS_UNSURE (-2)

struct sacct_layout {
	const char *mark;      /* the delimiter that sacct was given; NULL for padded columns */
	const char *delimiter; /* the user's, in its place */
	bool trailing;	       /* it also ends each line */
	bool header;	       /* is to be shown */
	size_t dir_width;      /* of the padded WorkDir */
};

/* Appends the rows of @text that are in scope. False if it cannot tell where each row starts. */
bool sacct_rows_keep(const struct policy *policy, const struct sacct_layout *layout,
		     const char *text, struct buf *out);
/*
 * Runs the query with @selection, which names no job, and returns its wait status or -1. Returns
 * SACCT_ROWS_UNSURE, with no row shown, if the report has to be made from ids.
 */
int sacct_rows_show(struct query *query, const struct strv *selection, struct err *err);
