/* Bind mounts between open descriptors, so that no path is resolved twice. */
#pragma once

#include "base/mount_table.h"
#include "plan/plan.h"

/* Zeroed to begin with. */
struct binder {
	bool old_kernel; /* there is no mount_setattr(2), which came with Linux 5.12 */
	struct strv host_mounts;
};

/*
 * Mounts @source with its submounts on @target, which is @path beneath @root. Each is nosuid, and
 * read-only and nodev unless the enum mount_flag @flags say otherwise. Returns -1 with errno set.
 */
int bind_mount(struct binder *binder, int source, int target, int root, const char *path,
	       unsigned int flags);
/* Applies @flags in the same way to the one mount whose root is @fd. */
int bind_restrict(int fd, unsigned int flags);

/* Opens the source of the bind @step with O_PATH, and checks that it is what the plan saw. */
int bind_open_source(const struct plan_mount *step, struct err *err);
/* An old kernel's submounts are restricted one by one. This adds those of @table. */
void bind_note_mounts(struct binder *binder, const struct mount_table *table);

/*
 * For another namespace: a detached copy of @source, which is at the absolute @path, restricted as
 * by bind_mount(). It leaves a mount in the caller's. Both need Linux 5.2, and set errno.
 */
int bind_copy(int source, const char *path, unsigned int flags);
/* The same for a tree that is restricted already. */
int bind_clone(int source);
int bind_attach(int copy, int target);
