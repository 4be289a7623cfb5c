/* The one way to make a policy, so that no kind of jail can lack a rule that another has. */
#pragma once

#include "policy/policy.h"

/* Loads the layers into the zeroed @policy, adds what sjail finds on its own, and seals it. */
int policy_make(struct policy *policy, const struct policy_request *request, struct err *err);
