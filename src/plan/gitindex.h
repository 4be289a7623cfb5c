/*
 * Git's index, read without running git. `git status` enters each repository that the index links
 * to and obeys its config, whether or not .gitmodules names it.
 */
#pragma once

#include <stddef.h>

#include "base/strv.h"

#define GITINDEX_MAX (256U << 20)

struct gitindex_query {
	size_t links_max;	  /* reading ends with this many gitlinks */
	const char *const *names; /* of files and directories, NULL-terminated; may be NULL */
	struct strv links;	  /* the path of each gitlink */
	struct strv tracked;	  /* those of @names that are entries, or hold one */
};

void gitindex_query_free(struct gitindex_query *query);
#define auto_gitindex_query __attribute__((cleanup(gitindex_query_free)))

/* Answers @query. @hash_size is 20, or 32. */
void gitindex_read(const char *index, size_t len, size_t hash_size, struct gitindex_query *query);
