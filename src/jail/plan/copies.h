/* Files of the real home that enter a jail as copies, so that programs can replace them. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "policy/policy.h"

#define COPY_BYTES_MAX (4U << 20)

/* Adds the usual shell and editor files that the user has to policy->fs.copy. */
void copies_discover(struct policy *policy);
/* Where the copy of @rule goes, relative to the home; NULL if it is absent, hidden or elsewhere. */
const char *copy_name(const struct policy *policy, const struct rule *rule);
/* Appends what the copy holds. Returns -1 with errno set. */
int copy_read(const struct policy *policy, const struct rule *rule, struct buf *out);
