/* A lock that each running jail holds on its project's state, so that it is not removed. */
#pragma once

#include "policy/policy.h"

#define PROJECT_LOCK_FILE "running.lock"

/* Returns a descriptor to keep open while the jail runs; -1 on a filesystem without locks. */
int project_lock_hold(const struct policy *policy);
/* Fails if a jail of the project is running. */
int project_lock_check(const struct policy *policy, struct err *err);
