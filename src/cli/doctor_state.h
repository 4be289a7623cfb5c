/* The checks of --doctor that ask Slurm whether jobs can use the state directory. */
#pragma once

#include "cli/cli.h"

/* @existing is the state directory, or the nearest that exists above it. */
void doctor_check_job_state(struct json_object *list, const struct policy *policy,
			    const char *existing);
