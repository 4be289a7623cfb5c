/* The user's jobs in Slurm's accounting, fetched by a call of sacct that the chaperon wrote. */
#pragma once

#include "chaperon/call/client.h"
#include "chaperon/slurm/jobs.h"

/*
 * Of each record, only job_id, array_job_id, array_task_id, het_job_id, user_id, name and work_dir
 * are set.
 */
struct history {
	job_info_t *v;
	size_t n;
	struct strv submit_lines;
};

void history_free(struct history *history);
#define auto_history __attribute__((cleanup(history_free)))

/*
 * Runs sacct with @selection's checked arguments and variables, and returns its wait status or -1.
 * Appends each allocation's @fields to @values, and keeps what sacct says on stderr in @complaints.
 */
int history_fetch(struct request *request, const struct client_call *selection, const char *fields,
		  struct strv *values, struct buf *complaints, struct err *err);
/* Appends the fields in @text, each of which ends with @mark. */
void history_split(struct strv *values, const char *text, const char *mark);

/* Fills the zeroed @history through history_fetch(). sacct's complaints go to the shim. */
int history_load(struct history *history, struct request *request,
		 const struct client_call *selection, bool submit_lines, struct err *err);
/* The same from the values of HISTORY_FIELDS. False if they are malformed. */
#define HISTORY_FIELDS "JobIDRaw,JobID,UID,WorkDir,JobName"
bool history_parse(struct history *history, const struct strv *values, bool submit_lines);

/*
 * Removes each of the ids in @words that selected a record out of scope, or selected none.
 * @history is what all of them together selected.
 */
void history_scope_ids(const struct history *history, const struct policy *policy,
		       struct strv *words);
