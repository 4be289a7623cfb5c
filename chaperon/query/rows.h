/*
 * squeue's list of jobs, scoped in one pass. The client is given the user's format behind a tag of
 * ours, so each row states its own uid and WorkDir: slurmctld hears nothing more, and no job can
 * slip in between two questions.
 */
#pragma once

#include "chaperon/query/rewrite.h"

struct rows {
	struct rewrite *rewrite;
	char *start, *end; /* random marks around each tag */
	bool begun;	   /* the first tag has been seen */
};

void rows_init(struct rows *rows, struct rewrite *rewrite);
void rows_free(struct rows *rows);
/* The option that asks for @format behind the tag; for --Format if @named. The caller frees it. */
char *rows_option(const struct rows *rows, const char *format, bool named);
/* A filter for client_call, on a struct rows. It keeps the rows in scope, without their tags. */
void rows_filter(struct buf *in, struct buf *out, bool last, void *context);
