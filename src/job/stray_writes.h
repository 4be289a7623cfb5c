/* Files that a jail wrote to its private home, where the user would look in the real one. */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "policy/policy.h"

/* For a jail's end: appends those of which the user has not been told, be they its jobs'. */
void stray_writes_report(struct buf *out, const struct policy *policy);
/* For a job's log, which a jail can read: those changed after @since, and no path of the state. */
void stray_writes_report_job(struct buf *out, const struct policy *policy, struct timespec since);
/* Names on stderr those in a temporary home, while the jail with this @root still stands. */
void stray_writes_say_lost(const struct policy *policy, int root);
