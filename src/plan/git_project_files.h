/* The files at the top of a project that tools outside a jail obey. */
#pragma once

#include <stdbool.h>

/* Relative to the project; NULL-terminated. */
extern const char *const project_files[];

/* Is @name one of those that count as the project's own code when git tracks them? */
bool project_file_is_code(const char *name);
