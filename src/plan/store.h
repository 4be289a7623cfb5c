/* Following a project's pointer to the store of its repository. Every pointer is hostile. */
#pragma once

#include "policy/policy.h"

/* Where a project's pointer leads. Zeroed is empty. */
struct store {
	char *spelled; /* as the pointer has it, made absolute; NULL if there is no pointer */
	char *own;     /* canonical: the directory for this project alone; NULL if untrustworthy */
	char *shared;  /* canonical: the whole store, which holds @own or is it */
	bool points_back;
};

void store_free(struct store *store);
#define auto_store __attribute__((cleanup(store_free)))

/* The path in @text after @prefix, made absolute from @dir; or NULL. */
char *store_parse_pointer(const char *text, const char *prefix, const char *dir);
/* The same for the contents of @file, from its directory. */
char *store_read_pointer(const char *file, const char *prefix);
/* For a git worktree or submodule. */
void store_find_git(struct store *store, const struct policy *policy);
/* For a jj workspace. */
void store_find_jj(struct store *store, const struct policy *policy);
/* Appends the paths in the contents of a jj repository's workspace_store/index. */
void store_jj_workspaces(const char *index, size_t len, struct strv *paths);
/* The canonical git directory behind the jj repository @repo, if it is in one of its two places. */
char *store_git_of_jj(const char *repo);
/* May the store @shared, which points back, be mapped? Not if a jail could have arranged both ends.
 */
bool store_is_trusted(const struct policy *policy, const char *shared);
/* Records @policy's stores. Call it before the state first marks the project as written. */
int store_remember(const struct policy *policy, struct err *err);
