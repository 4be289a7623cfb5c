/* slurm.pass_env: variables of the shell that starts sjail, for a site's wrappers and hooks. */
#pragma once

#include "policy/policy.h"

/* Does slurm.pass_env name the variable in the "NAME=value" @entry? */
bool pass_env_lists(const struct policy *policy, const char *entry);
/* Why @entry is not handed on even if it is listed, or NULL. */
const char *pass_env_obstacle(const struct policy *policy, const char *entry);
/* Adds to slurm.env what may be handed on of @env, the environment outside. */
void pass_env_collect(struct policy *policy, char *const *env);
