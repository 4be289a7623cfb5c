/* What a jail needs on disk in order to use sjail-proxy. */
#pragma once

#include "plan/plan.h"

/* Writes those login files that belong in the private home; the others are steps of @plan. */
int proxy_write_logins(const struct plan *plan, const struct policy *policy, struct err *err);
