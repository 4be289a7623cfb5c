/* What a start says of software that will not work inside, of ACLs and of limits. */
#pragma once

#include "plan/plan.h"

/* Appends the notices. With @quiet, only the warnings of limits. */
void software_notices(struct buf *out, const struct plan *plan, const struct policy *policy,
		      char *const *env, bool quiet);
