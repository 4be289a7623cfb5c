/* The files at the top of a project that tools outside a jail obey. */
#pragma once

#include <stdbool.h>

/* Relative to the project; NULL-terminated. */
extern const char *const project_files[];

/* Is @name one of those that count as the project's own code when git tracks them? */
bool project_file_is_code(const char *name);

struct policy;
/*
 * A jail writes the index, and must not lift a wall by `git add`. A walled @path that came to be
 * tracked while one ran stays walled until the user changes or touches it.
 */
void project_file_keep_walled(const struct policy *policy, const char *path);
bool project_file_stays_walled(const struct policy *policy, const char *path);
