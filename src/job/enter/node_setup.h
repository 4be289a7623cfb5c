/* What a step takes from the way that its node is set up. */
#pragma once

#include "job/enter/step.h"

/* The file in which Slurm describes the step to Cray's PMI, or NULL. */
const char *node_apinfo(const struct step *step);
/* Has the step's proxy use the node's upstream proxy. Adds to @env, which the proxy reads. */
int node_adopt_upstream(struct step *step, struct strv *env, struct err *err);
/* Takes those variables out of the task's @env again: it cannot use them, and they may hold a
 * login. */
void node_withhold_upstream(const struct step *step, struct strv *env);
/* Sets HELPER_NODES_VARIABLE in @env. */
void node_name_peers(const struct step *step, struct strv *env);
