/*
 * A user namespace has no ids for other users and groups: the kernel shows each as -1 in an ACL,
 * and refuses to set one that holds any. Where a tree has such ACLs, a preloaded library asks the
 * supervisor instead.
 */
#pragma once

#include "plan/draft.h"

/* Adds the library, and the groups' names. It comes after draft_etc() and draft_env(). */
void draft_acls(struct draft *draft);
/* The first tree whose ACLs called for the library, or NULL. */
const char *acls_tree(const struct plan *plan, const struct policy *policy);
