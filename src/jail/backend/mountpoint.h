/* Mount points and sockets, made beneath a descriptor without following any link. */
#pragma once

#include "plan/plan.h"

/* The last of @plan's first @count steps that mounts something at or above @path, or NULL. */
const struct plan_mount *mountpoint_enclosing(const struct plan *plan, size_t count,
					      const char *path);
/* Is what the step @enclosing mounted sjail's own, so that mount points may be made in it? */
bool mountpoint_may_create(const struct plan *plan, const struct plan_mount *enclosing);
/* Opens @path beneath @root with O_PATH, first making it (a directory, or else a file). */
int mountpoint_make(int root, const char *path, bool directory, mode_t mode);
/* Starts the error for a failure, with errno set, to reach or make @dest. */
int mountpoint_error(const struct plan *plan, const struct plan_mount *enclosing, const char *dest,
		     struct err *err);
/* Has the Unix socket @fd listen at @name in @dir, however long that path is. Sets errno. */
int mountpoint_listen(int fd, int dir, const char *name);
