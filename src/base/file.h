/* Files and directories. These functions return -1 with errno set. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"

/*
 * Opens @path (absolute, or relative to @dir) without following a link in any component; a link
 * gives ELOOP or ENOTDIR, and ".." gives EINVAL. For paths whose parents the jail can write.
 */
int file_open_nolinks(int dir, const char *path, int flags, mode_t mode);

/*
 * Opens @path beneath the directory @top, even if another host has only just made it. NFS remembers
 * that a name was absent until its directory is opened, so each on the way is. Follows links.
 */
int file_open_fresh(const char *top, const char *path, int flags);

/* Appends the regular file at @path to @out. Never blocks on a FIFO; EFBIG past @limit. */
int file_read(int dir, const char *path, struct buf *out, size_t limit);
/* Replaces @path with a file that holds @data, through a temporary sibling and a rename. */
int file_replace(int dir, const char *path, const void *data, size_t len, mode_t mode);

/* Makes @path and its missing parents. Follows links: only for paths that the jail cannot write. */
int file_make_dirs(const char *path, mode_t mode);
/*
 * Opens the directory @path beneath @dir with O_PATH, making what is missing of it with @mode, and
 * following no link. If @clear is not NULL, it is first called on each component, to remove what is
 * in the way; its failure ends the walk.
 */
int file_make_dirs_nolinks(int dir, const char *path, mode_t mode,
			   int (*clear)(int parent, const char *name));
/* Removes @name in @dir with all beneath it. Follows no link, crosses no mount; absent is fine. */
int file_remove_tree(int dir, const char *name);
