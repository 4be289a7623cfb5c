/* The granted trees of a running jail: making its mounts agree with the project's grants. */
#pragma once

#include "jail/supervisor/aside_watcher.h"
#include "jail/supervisor/lost_mounts.h"

/* A tree that a grant put in the jail, with all the steps within it. */
struct live_tree {
	struct plan *steps;
	struct lost_mounts *watcher; /* NULL for one from the start, which the jail's own covers */
};

struct live_trees {
	const struct jail *jail;
	struct live_tree *v;
	size_t n;
	struct json_object *held; /* path -> "ro" or "rw", for each grant that is in force */
	struct aside_watcher *asides;
	size_t aside_count;
	struct strv swept;	  /* the writable trees that some set-aside watcher knows */
	struct json_object *told; /* the last problems, which are on record */
};

void live_trees_init(struct live_trees *trees, const struct jail *jail);
/*
 * Adds, changes and takes away what it can, and records each. Returns an object, which @trees
 * owns, with a sentence for each path where the jail still differs; under "" if none could be
 * tried.
 */
struct json_object *live_trees_update(struct live_trees *trees);
/* Once the jail has ended. */
void live_trees_finish(struct live_trees *trees);
