/* The chaperon's tables and its library belong to one release of Slurm. */
#pragma once

#include "policy/policy.h"

/* Fails if the real clients say that they are of another release. Call it before slurm_init(). */
int release_check(const struct policy *policy, struct err *err);
