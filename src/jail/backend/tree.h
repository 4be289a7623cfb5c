/* The native backend's file tree. */
#pragma once

#include "jail/backend/jail_state.h"

/*
 * Applies @plan's steps to an empty root in the caller's own mount namespace, and moves into it.
 * @jail's sockets then listen in INSIDE_DIR. Returns 0, -1 or BACKEND_UNAVAILABLE.
 */
int tree_build(const struct plan *plan, const struct policy *policy, const struct jail *jail,
	       struct err *err);
