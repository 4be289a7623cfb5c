/*
 * A stopped project submits and starts no job. The mark is the sticky bit of its state directory,
 * since that needs no room on a full disk.
 */
#pragma once

#include <sys/stat.h>

#include "policy/policy.h"

/* stat(2) as the file's server sees it now. For a directory, that also renews its cached names. */
int stat_fresh(const char *path, struct statx *st);

/* These return -1 with errno set. A project without state is not stopped. */
int stop_mark_read(const char *project_state);
int stop_mark_write(const char *project_state, bool stopped);
/* Fails if the project is stopped, or if that cannot be told. */
int stop_mark_check(const struct policy *policy, struct err *err);
