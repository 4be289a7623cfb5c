/* The steps of policy_load() that other files share. */
#pragma once

#include "policy/policy.h"

/* Gives the zeroed @policy its defaults, and fills in the user, the home and where config is. */
int load_identity(struct policy *policy, char *const *env, struct err *err);
/* The current directory as the shell spells it. */
char *load_cwd(char *const *env, struct err *err);
/*
 * As policy_load(), but only as far as state_dir and project_state, and with any directory as the
 * project, present or not. For commands that look at state and start no jail.
 */
int policy_load_state(struct policy *policy, const struct policy_request *request, struct err *err);

/* Sets slurm.enabled, slurm.bindir and slurm.env. */
int clients_find(struct policy *policy, char *const *env, struct err *err);
/* Drops from slurm.env whatever a jail could have written. */
void clients_check_env(struct policy *policy);
