/* srun --multi-prog: which program each rank runs. Slurm never sees the configuration. */
#pragma once

#include "base/strv.h"

#define MULTIPROG_MAX 60000 /* bytes, as in srun */

/*
 * Checks @config, read from the file @name, as srun does, and fails in its words. *@tasks is the
 * number of tasks asked for, or 0; it becomes the number that the configuration calls for.
 */
int multiprog_check(const char *config, const char *name, long *tasks, struct err *err);

/* Appends the command line of @rank to @argv. False if there is none. */
bool multiprog_command(const char *config, long rank, struct strv *argv);
