/*
 * The site's `enforce` section. It is read into a policy of its own, policy->enforced, in which
 * policy_source() says which keys the site gave. What the user asked for beyond it is refused;
 * anything else beyond it is cut back, as is everything on a node, where nobody is there to ask.
 */
#pragma once

#include "policy/policy.h"

enum enforce_stage {
	ENFORCE_AT_START,
	ENFORCE_ON_NODE,
	/* enforce_read() only: as for a member of no group, but with all names to look up. */
	ENFORCE_CHECK_ONLY,
};

/* Reads the section of the site's @document, if any, with the parts that apply to the user. */
int enforce_read(struct policy *policy, struct json_object *document, const char *origin,
		 enum enforce_stage stage, struct err *err);
/* Likewise from this host's file, all of which must be valid. */
int enforce_read_node(struct policy *policy, struct err *err);
/* Fails if enforce.barred names the user, or may. Part of enforce_lists(). */
int enforce_bar(const struct policy *policy, struct err *err);
int enforce_scalars(struct policy *policy, enum enforce_stage stage, struct err *err);
/* After enforce_scalars() and resolve_rules(). Applying it twice changes nothing more. */
int enforce_lists(struct policy *policy, enum enforce_stage stage, struct err *err);
/* Fails if a group that the section @site lists cannot be looked up. */
int enforce_check_groups(const struct policy *site, const char *user, struct err *err);
/* Frees policy->enforced. */
void enforce_done(struct policy *policy);
