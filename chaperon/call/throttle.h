/* What keeps a jail that has run into a limit from flooding the audit log or the controller. */
#pragma once

#include "policy/policy.h"

/* Before the chaperon forks: its requests share the counts. */
int throttle_init(struct err *err);

/* Is this refusal to be recorded? If not, it is counted. @over_rate: for requests_per_minute. */
bool throttle_admit_refusal(const struct policy *policy, bool over_rate);
/* Records how many refusals were only counted, if any were. */
void throttle_flush(const struct policy *policy);

/* May the chaperon ask the controller for the jobs, for a check that no request needs? */
bool throttle_admit_lookup(void);

/* Takes a turn for an scancel that no budget pays for, and returns the milliseconds until it. */
int throttle_take_turn(void);
/* True once in a jail's life: an engine may submit thousands of jobs with their logs in /tmp. */
bool throttle_admit_log_warning(void);
