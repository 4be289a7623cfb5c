/* A run's jobs, ended ones too: what Slurm says of them, and what the user asked for. */
#pragma once

#include "run/runs.h"

struct job_history {
	const struct policy *policy; /* after queue_prepare() */
	const struct run *run;
	int timeout_ms; /* for each of Slurm's clients */
	/* From the audit log, by each job's id: its entry's name or "", and its last exit status.
	 */
	struct json_object *submitted, *statuses;
	bool used_slurm;
};

void job_history_init(struct job_history *history, const struct policy *policy,
		      const struct run *run, int timeout_ms);
void job_history_free(struct job_history *history);
#define auto_job_history __attribute__((cleanup(job_history_free)))

/* Takes each of the run's audit records. */
void job_history_note(struct job_history *history, struct json_object *record);
/*
 * Appends an object to @jobs for each submission, as docs/report.md describes. Fails if the queue
 * cannot be read; @jobs then holds what is known without it.
 */
int job_history_list(const struct job_history *history, struct json_object *jobs, struct err *err);
