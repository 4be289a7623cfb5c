/* When the filesystem of the state directory, or of another tree, does not answer. */
#pragma once

#include "policy/policy.h"

/* As bounded_call(), with one bound for the process. Returns -1 where that returns false. */
int state_call(const struct policy *policy, void (*call)(void *context),
	       void (*discard)(void *context), void *context, struct err *err);

/* Tells the stall watchdog of the state, the project, the home and the mapped trees. */
void policy_suspect_trees(const struct policy *policy);
