#pragma once

#include "cli/checklist.h"

/* Reports Slurm's clients that are wrappers or missing, and what slurm.pass_env takes of @env. */
void doctor_check_clients(struct json_object *list, const struct policy *policy, char *const *env);
