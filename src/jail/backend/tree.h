/* The native backend's file tree. */
#pragma once

#include "base/mount_table.h"
#include "jail/backend/jail_state.h"

/*
 * Applies @plan's steps to an empty root in the caller's own mount namespace, and moves into it.
 * @jail's sockets then listen in INSIDE_DIR. Returns 0, -1 or BACKEND_UNAVAILABLE.
 */
int tree_build(const struct plan *plan, const struct policy *policy, const struct jail *jail,
	       struct err *err);
/*
 * Takes @plan's @step again in the caller's mount namespace, which is a running jail's, with @root
 * and the mounts @table. For a bind, @source is open in that namespace. Returns -1 with errno set.
 */
int tree_repeat(const struct plan *plan, const struct policy *policy, const struct plan_mount *step,
		int root, int source, const struct mount_table *table);
/*
 * Applies @plan's steps, which lie within the first, in the caller's own mount namespace. Returns a
 * detached copy of the result, for bind_attach().
 */
int tree_detached(const struct plan *plan, const struct policy *policy, struct err *err);
