/* Bringing a sealed policy up to date with the project's grants, for a plan. */
#pragma once

#include "policy/policy.h"

/* As granted_refresh(), and protects in each writable tree what a start would. */
int granted_trees_refresh(struct policy *fresh, const struct policy *policy, bool may_add,
			  struct json_object *refused, struct err *err);
/* For a job's step: drops what was revoked while it waited, and protects what is left. */
int granted_trees_on_node(struct policy *policy, struct err *err);
