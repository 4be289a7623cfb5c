/* Inside the jail: what ssh and sbcast share in order to start a step of their job. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

/* The path of @name in the jail's runtime directory, such as "bin/srun". The caller frees it. */
char *node_step_runtime_path(const char *name) __attribute__((returns_nonnull));

/* The few of the caller's variables that a login on another node would have too. */
void node_step_env(struct strv *env);

/* Starts @argv with the jail's srun, for one task on each of @nodes that may use all of @job's. */
void node_step_srun(struct strv *argv, const char *job, const char *name, const char *nodes);

/* Runs the jail's Slurm client @argv[0], and appends its output to @out. False if it failed. */
bool node_step_ask(char *const *argv, struct buf *out);
