/* Slurm's file name patterns: %j, %4t and the rest. */
#pragma once

#include <stdbool.h>

#define FIRST_RELEASE_WITH_LAST_DIGIT 2411 /* %b */
#define FIRST_RELEASE_WITH_SLUID 2511	   /* %S and %r, and one expander for all clients */

/* Expands @pattern as Slurm @release does, from the SLURM_* variables in @env. */
char *pattern_file_name(const char *pattern, char *const *env, bool batch, int release)
	__attribute__((returns_nonnull));

/* Does @pattern expand one of @letters? */
bool pattern_uses(const char *pattern, const char *letters);
