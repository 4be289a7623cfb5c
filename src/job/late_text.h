/*
 * Text that reaches a batch job's file in the ledger after its script has ended: a site's Epilog
 * appends a report to StdOut, say. Nothing of the job is left then, and nothing outside a jail may
 * open the user's log. So the job leaves a note in project_state/late, and the project's next
 * Slurm command has its shim open the log.
 */
#pragma once

#include "policy/policy.h"

/*
 * Notes that what is added to this process's @stream belongs in @log, which is open at @log_fd. If
 * that is no regular file, removes the stream's own file instead, unless it holds something.
 */
void late_text_expect(const struct policy *policy, const char *job, int stream, const char *log,
		      int log_fd);
/* Takes the notes back, for a job that runs again and copies that text itself. */
void late_text_cancel(const struct policy *policy, const char *job);
/* Moves what has arrived. @open_log opens a log for appending, inside the jail, or returns -1. */
void late_text_deliver(const struct policy *policy, int (*open_log)(const char *log, void *context),
		       void *context);
