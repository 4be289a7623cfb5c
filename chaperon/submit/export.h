/* --export, --export-file and --get-user-env, done here so that Slurm sees none of them. */
#pragma once

#include "chaperon/submit/job.h"

/* Fills @env with the user's variables that component @index gets. */
int export_env(struct job *job, size_t index, struct strv *env, struct err *err);
