/* What a newcomer is told, once for each project. */
#pragma once

#include "plan/plan.h"

void introduction_add(struct buf *out, const struct plan *plan, const struct policy *policy);
