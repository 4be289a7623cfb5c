/* Which new protected files are what ordinary work leaves behind, and run nothing. */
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
