/* The native backend's file tree. */
#pragma once

#include "plan/plan.h"

/*
 * Applies @plan's steps to an empty root in the caller's own mount namespace, and moves into it.
 * The Unix socket @chaperon, unless it is -1, then listens at INSIDE_CHAPERON. Returns 0, -1 or
 * BACKEND_UNAVAILABLE.
 */
int tree_build(const struct plan *plan, const struct policy *policy, int chaperon, struct err *err);
