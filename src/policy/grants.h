/* Hosts that the user allowed with `sjail --grant`, kept in the project's state directory. */
#pragma once

#include "policy/policy.h"

#define GRANTS_VERSION 1
#define GRANTS_MAX 1024

/* Replaces @grants, which is zeroed or holds an earlier result, with the project's grants. */
int grants_read(const struct policy *policy, struct rules *grants, struct err *err);
/* The same through state_call(). @policy must last as long as the process. */
int grants_read_bounded(const struct policy *policy, struct rules *grants, struct err *err);
void grants_free(struct rules *grants);
/* Adds the rule @text, unless network.deny or the site's ceiling stands against it. */
int grants_add(const struct policy *policy, const char *text, struct err *err);
int grants_remove(const struct policy *policy, const char *text, struct err *err);
