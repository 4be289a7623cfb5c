/*
 * ~/.local and R's library take new packages inside. The real directory is bound read-only under a
 * name beside its own, so that relative links and $ORIGIN lead where they did. Its own name goes
 * to a directory of the jail's home, with a link for each entry that the jail has not replaced.
 */
#pragma once

#include "plan/draft.h"

/* Moves the binds. It comes after every stage that hides, since those look for them in place. */
void draft_user_packages(struct draft *draft);
/* Makes the directories and links in the private home, which is open at @home. */
int user_packages_link(const struct plan *plan, const struct policy *policy, int home,
		       struct err *err);
/* Is @mount such a bind? */
bool user_packages_moved(const struct plan_mount *mount);
/* The one that shows the host's canonical @path, or NULL. */
const struct plan_mount *user_packages_mount(const struct plan *plan, const char *path);
/* Does @name in @dir, within a private home, look like one of the entries that sjail makes? */
bool user_packages_made(int dir, const char *name);
