/*
 * Text that reaches a batch job's file in the ledger after its script has ended: slurmstepd's last
 * notices, or the report of a site's Epilog. The file stays only while such text can come.
 *
 * With the plugin and no Epilog, that is until the task's exit, when the plugin has sjail-enter
 * settle it. Otherwise nothing of the job is left by then, and nothing outside a jail may open the
 * user's log. So the job leaves a note in project_state/late-2, and the project's next Slurm
 * command has its shim open the log.
 */
#pragma once

#include "policy/policy.h"

/* What the waiter knows as the script ends. */
struct late_text {
	int stream;	 /* this process's descriptor of Slurm's file */
	const char *log; /* where its text belongs; the jail chose this path */
	int log_fd;
};

/* Leaves the text to late_text_settle(), at the other end of @socket; or with -1, leaves a note. */
void late_text_expect(const struct policy *policy, const char *job, const struct late_text *late,
		      int socket);
/* Voids the notes of a job that runs again, and so copies that text itself. */
void late_text_cancel(const struct policy *policy);

/* Moves the text of the files that were left at @socket, and removes them. */
void late_text_settle(int socket);
/* Moves what has arrived. @open_log opens a log for appending, inside the jail, or returns -1. */
void late_text_deliver(const struct policy *policy, int (*open_log)(const char *log, void *context),
		       void *context);
