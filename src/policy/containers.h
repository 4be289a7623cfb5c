/* The key "containers" stands for the nested seccomp profile, less pivot_root, and /dev/fuse. */
#pragma once

#include "policy/policy.h"

/* Adds these to @policy if the key is on. Comes after the site's scalars, and before its lists. */
int containers_apply(struct policy *policy, struct err *err);
