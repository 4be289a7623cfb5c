/* Adding a tree to the mounts of a running jail, and taking one away. */
#pragma once

#include "plan/plan.h"

struct graft_site {
	const struct plan *built; /* the steps that the jail started with */
	const struct policy *policy;
	int mount_namespace;
};

/*
 * Takes the steps of @tree, which all lie within its first, and shows the result to the jail in one
 * move. A first step that is a link is only made. These wait for a filesystem only some seconds.
 */
int graft_add(const struct graft_site *site, const struct plan *tree, struct err *err);
/* Detaches the topmost mount at @tree's first step. What was opened in it stays open. */
int graft_remove(const struct graft_site *site, const struct plan *tree, struct err *err);
