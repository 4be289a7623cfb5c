/* The user's own, unjailed job that a jail was started in. The jail may add steps to it. */
#pragma once

#include "policy/policy.h"

/* Was this jail started within the running job @id, which is the jail's text? */
bool allocation_holds_jail(const struct policy *policy, const char *id);
/* If the user's shell named job @id, which was not admitted, says so in @err and returns -1. */
int allocation_refuse_inherited(const char *id, struct err *err);
