/* Repositories: the store behind a worktree, submodule or workspace, and what to protect. */
#pragma once

#include "plan/plan.h"

/* Submodules and worktrees of one project. With more, sjail refuses to start. */
#define REPO_DIRS_MAX 512

/* Adds the project's backing stores to fs.rw, and what runs later outside to fs.protect. */
int repo_discover(struct policy *policy, struct err *err);
/*
 * Appends the paths that repo_discover() would protect now, present or not; after a failure, those
 * that it found. If a limit kept it from a gitlink, it appends each index to @indexes, unless NULL.
 */
int repo_list_protected(const struct policy *policy, struct strv *paths, struct strv *indexes,
			struct err *err);
/* Appends a line for each store that the project points to but that @plan does not show. */
void repo_report_unmapped(struct buf *out, const struct policy *policy, const struct plan *plan);
