/* Which new protected files, and which settings, are what ordinary work leaves behind, and run
 * nothing. */
#pragma once

#include "plan/plan.h"

/* Is the canonical @path in a writable bind of the host's own files? The private home is none. */
bool harmless_in_reach(const struct plan *plan, const char *path);
/*
 * May @path, which is canonical but for its last name, stay? @listed holds every protected path
 * of the project, and so those that are judged too. What is not understood is not harmless.
 */
bool harmless_file(const struct policy *policy, const struct plan *plan, const char *path,
		   const struct strv *listed);

/* The configs are as git_tool_list() gives them. */
struct harmless_change {
	const struct policy *policy;
	struct json_object *real, *wanted;
	struct json_object *added; /* the set of URLs' names that came to @real from a jail */
};

/* May the setting @name of the real config become as the jail wants it, or go if it wants none? */
bool harmless_to_merge(const struct harmless_change *change, const char *name);
/* Once merged, does @name have a plain fetch or push go to a jail's remote, not the user's? */
bool harmless_diverts(const struct harmless_change *change, const char *name);
