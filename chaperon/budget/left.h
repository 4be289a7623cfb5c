/* What is left of each budget, for `sjail --report`. */
#pragma once

#include "policy/policy.h"

/* Prints { "budget": [ { "key", "limit", "left" } ] }, counted as for the next submission. */
int budget_print_left(const struct policy *policy, struct err *err);
