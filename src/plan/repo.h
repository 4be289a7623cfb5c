/* Repositories: the store behind a worktree, submodule or workspace, and what to protect. */
#pragma once

#include "plan/plan.h"

/* Submodules and worktrees of one project. With more, sjail refuses to start. */
#define REPO_DIRS_MAX 512

/* Adds the project's backing stores to fs.rw, and what runs later outside to fs.protect. */
int repo_discover(struct policy *policy, struct err *err);

/* Zeroed is empty. */
struct repo_paths {
	struct strv paths;	    /* to protect, present or not */
	struct strv indexes;	    /* each index, if a limit kept the survey from a gitlink */
	struct strv code;	    /* those that would be in @paths, if git did not track them */
	struct json_object *copied; /* those that get a private copy -> the type they must have */
};

void repo_paths_free(struct repo_paths *found);
#define auto_repo_paths __attribute__((cleanup(repo_paths_free)))

/* What repo_discover() would find now; after a failure, as much as it found. */
int repo_list_protected(const struct policy *policy, struct repo_paths *found, struct err *err);

/* git_stores.c */
struct store;
/* Adds to fs.rw those of the two that point back to the project, and may be trusted. */
void repo_map_stores(struct policy *policy, const struct store *git, const struct store *jj);
/* Appends a line for each store that the project points to but that @plan does not show. */
void repo_report_unmapped(struct buf *out, const struct policy *policy, const struct plan *plan);
