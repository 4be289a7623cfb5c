#include "chaperon/slurm/failed_jobs.h"

/* Each request has a process of its own. */
static struct early_ends noted;
static bool loaded;

void failed_jobs_note(const struct jobs *jobs)
{
	loaded = true;
	for (size_t i = 0; i < jobs->n; i++) {
		const job_info_t *job = jobs->v[i];

		if (job->batch_flag && (job->job_state & JOB_STATE_BASE) == JOB_FAILED)
			early_ends_add(&noted, jobs->policy,
				       &(struct early_end){ .entry = job->work_dir,
							    .name = job->name,
							    .id = job->job_id,
							    .array_id = job->array_job_id,
							    .array_task = job->array_task_id,
							    .start = job->start_time,
							    .status = (int)job->exit_code });
	}
}

bool failed_jobs_known(void)
{
	return loaded;
}

struct early_ends *failed_jobs(void)
{
	return &noted;
}
