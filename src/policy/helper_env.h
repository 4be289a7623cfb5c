/* The environment of what sjail runs outside a jail. Nothing in it comes from the jail. */
#pragma once

#include "policy/policy.h"

/*
 * Set for the helpers of a job alone: its nodes, in all components, as a host list that no jail
 * can have chosen. Empty if only slurmctld can tell.
 */
#define HELPER_NODES_VARIABLE "SJAIL_JOB_NODES"
/* For a job's fence: the step's directory on this node. */
#define HELPER_STEP_VARIABLE "SJAIL_STEP_DIR"

/*
 * Builds the environment of the chaperon and the real clients: a fixed PATH, the user's name and
 * home, the time zone from @outside_env, and policy->slurm.env. A job adds Slurm's variables.
 */
void helper_env_make(struct strv *env, const struct policy *policy, char *const *outside_env);
