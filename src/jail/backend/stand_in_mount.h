/* Mounting a private copy in the place of a protected path: see plan/stand_ins.h. */
#pragma once

#include "jail/backend/bind.h"
#include "jail/backend/restore.h"

/* Opens the host's directory of @plan's copies; -1 if it has none. */
int stand_in_open_copies(const struct plan *plan);
/*
 * Puts the copy for @step, from the directory @copies, on its path beneath @root. A file's link is
 * made in @parts. Returns -1 if it mounted nothing, and the step is to be taken as it is.
 */
int stand_in_mount(struct binder *binder, const struct plan_mount *step, int copies, int root,
		   int parts);
/*
 * Puts the copies on top of the read-only binds of a jail that has run nothing yet, and whose
 * mounts
 * @mountinfo lists. Where nobody can mount in a jail, as under a setuid bwrap, the binds stay.
 */
void stand_in_mount_late(struct restore restore, int mountinfo);
