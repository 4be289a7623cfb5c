/* commands.block: a guard rail against mistakes, not a wall. */
#pragma once

#include <stdbool.h>

#include "base/layout.h"

#define BLOCK_PROGRAM "sjail-block"
/* The patterns, each followed by a NUL. */
#define BLOCK_FILE "blocked" /* in INSIDE_DIR */

/*
 * Does @pattern block @argv? Its first word is a glob for the command's base name. The rest, if
 * any, is a glob for the arguments joined by spaces, or for the first few of them.
 */
bool block_matches(const char *pattern, char *const *argv);
/* The glob for the name, which the caller frees. *@whole says whether arguments do not matter. */
char *block_name(const char *pattern, bool *whole);
