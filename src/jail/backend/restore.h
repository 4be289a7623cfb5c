/* Taking one of a running jail's steps again, after the kernel has detached its mount. */
#pragma once

#include "base/mount_table.h"
#include "plan/plan.h"

struct restore {
	const struct plan *built;
	const struct policy *policy;
	int mount_namespace;
	const struct mount_table *table; /* the jail's */
};

/*
 * Returns 0 once @step is mounted again, or -1. err->errnum is ENOENT if, and only if, the host has
 * nothing at that path to mount on. It waits for a filesystem only for some seconds.
 */
int restore_step(const struct restore *restore, const struct plan_mount *step, struct err *err);
/* Runs @work, for as long, in a child in the user namespace that owns @mount_namespace. */
int restore_as_owner(int mount_namespace, int (*work)(const void *context, struct err *err),
		     const void *context, struct err *err);
