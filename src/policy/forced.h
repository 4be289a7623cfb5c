/* enforce.jobs: does the site put a job in a jail? */
#pragma once

#include "policy/policy.h"

enum job_verdict {
	JOB_UNKNOWN = -1, /* it may be forced, and the error says why that cannot be told */
	JOB_FREE,
	JOB_FORCED,
	JOB_NEEDS_GRANT, /* ask again, with the account, partition and QOS that Slurm granted */
};

/*
 * Judges @job by this node's site file. A NULL partition means that its grant is not known yet. A
 * fault in the file matters only to a job that one of its rules may match. It reads nothing of the
 * user's.
 */
enum job_verdict forced_verdict(const struct job_identity *job, struct err *err);
