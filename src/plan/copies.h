/* Files of the real home that enter a jail as copies, so that programs can replace them. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "policy/policy.h"

#define COPY_BYTES_MAX (4U << 20)

/* Adds the usual shell and editor files that the user has to policy->fs.copy. */
void copies_discover(struct policy *policy);
/* Where a copy of @rule would go, relative to the home; NULL if it is absent or elsewhere. */
const char *copy_place(const struct policy *policy, const struct rule *rule);
/* The same, but NULL if it is hidden too. */
const char *copy_name(const struct policy *policy, const struct rule *rule);
/* Appends what the copy holds. Returns -1 with errno set. */
int copy_read(const struct policy *policy, const struct rule *rule, struct buf *out);
/* Is the copy of @rule in @dir one of git's config, made before the real one had all its filters?
 */
bool copy_lacks_filters(const struct policy *policy, const struct rule *rule, int dir);
/* Is @rule for one of the agent's own files, which are copied only without their secrets? */
bool copy_is_agents(const struct policy *policy, const struct rule *rule);
