/* The audit log's "end" events. Neither can fail: what they record has happened. */
#pragma once

#include "policy/policy.h"

/* @status is a wait status, or -1 with its @cause. */
void end_record_jail(const struct policy *policy, int status, const struct err *cause);
/* The same for the task that has Slurm's variables @env. @policy may be zeroed. */
void end_record_task(const struct policy *policy, char *const *env, bool batch, int status,
		     const struct err *cause);
