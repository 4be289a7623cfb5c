/* Paths as strings. Nothing here touches the filesystem. Returned strings are the caller's. */
#pragma once

#include <stdbool.h>

/* Is @path @dir itself or beneath it? Both must be absolute and clean. */
bool path_within(const char *path, const char *dir);
/* @name if it is absolute, else @dir/@name. */
char *path_join(const char *dir, const char *name) __attribute__((returns_nonnull));
/* The absolute @path without ".", ".." and needless slashes. */
char *path_clean(const char *path) __attribute__((returns_nonnull));
/* All but the last component: "/" for "/a" and for "/", "." for "a". */
char *path_parent(const char *path) __attribute__((returns_nonnull));
/* The last component, pointing into @path. */
const char *path_base(const char *path) __attribute__((returns_nonnull));
