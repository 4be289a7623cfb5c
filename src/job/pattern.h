/* Slurm's file name patterns: %j, %4t and the rest. */
#pragma once

#include <stdbool.h>

/* Expands @pattern from the SLURM_* variables in @env, for a batch job or for a step. */
char *pattern_expand(const char *pattern, char *const *env, bool batch)
	__attribute__((returns_nonnull));

/* Does @pattern expand one of @letters? */
bool pattern_uses(const char *pattern, const char *letters);
