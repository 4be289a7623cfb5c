#include "chaperon/budget/budget.h"

static int refuse_limits(const struct policy *policy, struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;

	if (limits->partitions.n || limits->accounts.n || limits->qos.n ||
	    (limits->nodes & limits->cpus & limits->gpus & limits->memory_mb &
	     limits->time_minutes & limits->array_size & limits->queued_jobs &
	     limits->cpu_hours_per_day & limits->gpu_hours_per_day & limits->requests_per_minute) !=
		    -1)
		return err_set(err, "this build cannot enforce slurm.limits");
	return 0;
}

int budget_request(const struct policy *policy, struct err *err)
{
	return refuse_limits(policy, err);
}

int budget_reserve(struct request *request, struct submission *submission,
		   const struct strv *entries, struct err *err)
{
	(void)submission;
	(void)entries;
	return refuse_limits(request->policy, err);
}

void budget_finish(const struct policy *policy, const struct strv *entries, bool submitted)
{
	(void)policy;
	(void)entries;
	(void)submitted;
}

int budget_change(struct request *request, const job_info_t *const *jobs, size_t count,
		  const struct job_change *change, struct err *err)
{
	(void)jobs;
	(void)count;
	(void)change;
	return refuse_limits(request->policy, err);
}
