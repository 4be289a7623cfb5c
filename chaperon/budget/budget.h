/* Budgets: policy's slurm.limits. With no limit set, these calls ask nothing of Slurm. */
#pragma once

#include "chaperon/call/request.h"
#include "chaperon/grammar/submission.h"
#include "chaperon/slurm/jobs.h"

/* Counts one request against requests_per_minute. The dispatcher calls it before any handler. */
int budget_request(const struct policy *policy, struct err *err);
/* Clients send a request for each id. This counts those beyond one for each of @jobs. */
int budget_request_ids(const struct jobs *jobs, size_t id_count, struct err *err);

/*
 * Checks a new job (never a step) against every limit, and reserves its share of the project's
 * and the user's. @entries holds each component's ledger entry. It may set options, such as a time
 * limit, so it comes before submission_emit(). If it fails, nothing is reserved.
 */
int budget_reserve(struct request *request, struct submission *submission,
		   const struct strv *entries, struct err *err);
/*
 * Follows a successful budget_reserve() once the real client has ended. @submitted is false only
 * if Slurm surely has no job, which gives the share back.
 */
void budget_finish(const struct policy *policy, const struct strv *entries, bool submitted);

/* What scontrol is about to do to jobs. Strings are NULL where it does not. */
struct job_change {
	const job_info_t *const *jobs;
	size_t count;
	const char *cluster; /* NULL: the local one */
	bool requeue;
	bool end_time;
	const char *time_limit; /* with "+" or "-" first if it is relative */
	const char *partition, *account, *qos;
	const char *size; /* the name of a field that changes what the jobs are given */
};

/*
 * A change is judged by the jobs as they are, so no other may come between the look-up and the real
 * scontrol. Call this before the look-up. The turn lasts until the process ends.
 */
int budget_take_turn(const struct policy *policy, struct err *err);

/*
 * Checks @change against every limit, and reserves what it adds. If it adds anything, other
 * submissions under the same budgets wait until the calling process has made the change and ended.
 */
int budget_change(struct request *request, const struct job_change *change, struct err *err);
