/* A directory within a project. Looking upwards stops at a repository's top, and below the home. */
#pragma once

#include "cli/cli.h"

/*
 * For a command about a project's state, given without -C: the nearest directory at or above the
 * current one in which a jail runs, or else in which one has run. Says so if that is not the
 * current one, and returns it; otherwise NULL. The caller frees it.
 */
char *enclosing_project(const struct cli *cli);
/* For a start: appends a notice if the project is only part of another, or of a repository. */
void enclosing_notice(struct buf *out, const struct cli *cli, const struct policy *policy);
