/* The paths that a build put into a program or library, found without running or loading it. */
#pragma once

#include "base/strv.h"

/* Appends each absolute path among the constants of @binary that has @part in it. */
void builtin_paths(const char *binary, const char *part, struct strv *paths);
/*
 * Appends, in canonical form, each library named @name* that the loader could pick for @binary
 * with no help from the environment: those on its run path, and those in the loader's cache.
 */
void builtin_libraries(const char *binary, const char *name, struct strv *libraries);
