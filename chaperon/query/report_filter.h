/*
 * Filters for the few reports that a client cannot be told to limit. Their formats are Slurm's
 * own, and never the jail's choice.
 */
#pragma once

#include "base/buf.h"
#include "chaperon/slurm/jobs.h"

/*
 * Appends the records in scope from `scontrol show job`, `show step` or `completing`. Each starts
 * with @key ("JobId=") at the start of a line. Returns how many there were.
 */
size_t report_filter_records(const struct jobs *jobs, const char *key, const char *text,
			     struct buf *out);
/* Appends sdiag's report without other users' rows. */
void report_filter_statistics(const struct policy *policy, const char *text, struct buf *out);
/* Appends `scontrol show reservation` without other users' names. */
void report_filter_reservations(const struct policy *policy, const char *text, struct buf *out);
/* What remains of a reservation's comma-separated @users; the caller frees it. */
char *report_filter_users(const struct policy *policy, const char *users);
