/* The batch jobs that may have ended early, among all that this request has loaded. */
#pragma once

#include "chaperon/slurm/jobs.h"
#include "job/early_end.h"

void failed_jobs_note(const struct jobs *jobs);
/* Has this request loaded any jobs? */
bool failed_jobs_known(void);
struct early_ends *failed_jobs(void);
