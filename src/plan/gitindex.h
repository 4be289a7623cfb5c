/*
 * Git's index, read without running git. `git status` enters each repository that the index links
 * to and obeys its config, whether or not .gitmodules names it.
 */
#pragma once

#include <stddef.h>

#include "base/strv.h"

#define GITINDEX_MAX (256U << 20)

/* Appends the path of each gitlink, until @paths holds @limit. @hash_size is 20, or 32. */
void gitindex_links(const char *index, size_t len, size_t hash_size, struct strv *paths,
		    size_t limit);
