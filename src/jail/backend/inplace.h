/*
 * A plan for a backend that can only allow or forbid the host's paths, where they are. What the
 * plan would mount elsewhere stays at its source or goes into the stage, and the environment
 * points there.
 */
#pragma once

#include "jail/backend/jail_state.h"

struct inplace_path {
	char *path;
	unsigned int flags;	       /* MOUNT_WRITABLE and MOUNT_DEVICES */
	const struct plan_mount *step; /* NULL for what sjail adds; for a grant, always a bind */
};

struct inplace {
	struct inplace_path *grants; /* parents come before their children */
	size_t grant_count;
	struct inplace_path *holes; /* within a grant but not to be seen; flags are the grant's */
	size_t hole_count;
	struct strv places; /* an environment with only the variables of jail/relocation.h */
};

/* Makes and fills the stage, has the jail's sockets listen there, and adapts jail->launch. */
int inplace_build(struct inplace *view, struct jail *jail, struct err *err);
void inplace_free(struct inplace *view);
#define auto_inplace __attribute__((cleanup(inplace_free)))

void inplace_grant(struct inplace *view, const char *path, unsigned int flags);
/* Appends the names in @dir. Returns -1 with errno set. */
int inplace_list(const char *dir, struct strv *paths);
