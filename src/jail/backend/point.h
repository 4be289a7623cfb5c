/* Mount points and sockets, made beneath a descriptor without following any link. */
#pragma once

#include "jail/plan/plan.h"

/* The last of @plan's first @count steps that mounts something at or above @path, or NULL. */
const struct plan_mount *point_cover(const struct plan *plan, size_t count, const char *path);
/* Is what the step @cover mounted sjail's own, so that mount points may be made in it? */
bool point_may_create(const struct plan *plan, const struct plan_mount *cover);
/* Opens @path beneath @root with O_PATH, first making it (a directory, or else a file). */
int point_make(int root, const char *path, bool directory, mode_t mode);
/* Starts the error for a failure, with errno set, to reach or make @dest. */
int point_error(const struct plan *plan, const struct plan_mount *cover, const char *dest,
		struct err *err);
/* Has the Unix socket @fd listen at @name in @dir, however long that path is. Sets errno. */
int point_listen(int fd, int dir, const char *name);
