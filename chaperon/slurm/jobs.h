/*
 * The user's jobs as slurmctld knows them, and which of them a jail may know of. Scope rests on
 * these records alone: the job's uid, and what the ledger makes of its WorkDir.
 */
#pragma once

#include "chaperon/slurm/libslurm.h"
#include "job/ledger.h"

struct job_key;

struct jobs {
	const struct policy *policy;
	job_info_msg_t **messages;
	size_t message_count;
	job_info_t **v; /* the records in scope, in Slurm's order */
	size_t n;
	struct job_key *keys; /* every number that names one of them, sorted */
	size_t key_count;
};

void jobs_free(struct jobs *jobs);
#define auto_jobs __attribute__((cleanup(jobs_free)))

/* Is a job of @uid with this WorkDir in scope? */
bool scope_has(const struct policy *policy, uid_t uid, const char *work_dir);

/*
 * Fills the zeroed @jobs with one request to @cluster (NULL: the local one). If @id is not 0, only
 * that job is fetched, with the rest of its array or heterogeneous job. Sets err->errnum to Slurm's
 * error number.
 */
int jobs_load(struct jobs *jobs, const struct policy *policy, const char *cluster, uint32_t id,
	      struct err *err);
/*
 * The same for each of @count ids, with a request for each, so that the bytes do not grow with the
 * queue. With none, or more than JOBS_SINGLY_MAX, one request fetches all jobs.
 */
#define JOBS_SINGLY_MAX 64
int jobs_load_each(struct jobs *jobs, const struct policy *policy, const char *cluster,
		   const uint32_t *ids, size_t count, struct err *err);
/* As jobs_load(), for all of the project's jobs whatever the scope. */
int jobs_load_project(struct jobs *jobs, const struct policy *policy, const char *cluster,
		      struct err *err);

/* Fills the zeroed @jobs from @count records of another source, which must outlive it. */
void jobs_adopt(struct jobs *jobs, const struct policy *policy, job_info_t *records, size_t count);

/* The record with this very job id, or NULL. */
job_info_t *jobs_find(const struct jobs *jobs, uint32_t id);
/*
 * The next record that the number @id covers, as a job id, an array's or a heterogeneous job's;
 * NULL after the last. *@position starts at 0.
 */
job_info_t *jobs_next(const struct jobs *jobs, uint32_t id, size_t *position);

/* Pending, running or suspended. */
bool job_is_active(const job_info_t *job);
/* How many jobs the record stands for: more than one for an array's tasks that have not run. */
int64_t job_task_count(const job_info_t *job);
/* Is array task @task this record, or one of those that it still stands for? */
bool job_has_task(const job_info_t *job, uint32_t task);

/*
 * Returns 0 if steps may be started in job @id ("123", "123_4" or "123+1"): it is a jailed job of
 * this project, and in scope. Otherwise -1, with err->errnum set to ESRCH if it is not in scope or
 * does not exist, which must look alike. *@nodes gets its nodes, in all components, as a host
 * list; or NULL if they are not all known.
 */
int scope_may_join(const struct policy *policy, const char *id, char **nodes, struct err *err);

/* Now and then, drops old ledger entries whose jobs have left the queue. Called after a submit. */
void scope_tidy(const struct policy *policy);
