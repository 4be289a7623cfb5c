/* When the project's jails ran. No jail can set a file's change time, so that tells what none made.
 */
#pragma once

#include "policy/policy.h"

/* Milliseconds since the epoch, by the clock that stamps files. */
long long jail_times_now(void);
/* Records that a jail ran from @start until now. */
void jail_times_add(const struct policy *policy, long long start);
/*
 * Was @path itself, be it a link, last changed since @start or while an earlier jail ran? True if
 * that cannot be told.
 */
bool jail_times_cover(const struct policy *policy, long long start, const char *path);
