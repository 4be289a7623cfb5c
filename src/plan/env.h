/* Which of the caller's variables enter a jail. */
#pragma once

#include "policy/policy.h"

enum env_reason {
	ENV_PASSES,	 /* nothing speaks against it */
	ENV_RULE_PASSES, /* env.pass */
	ENV_RULE_SETS,	 /* env.set */
	ENV_RULE_DROPS,	 /* env.drop */
	ENV_CREDENTIAL,	 /* the proxy holds it */
	ENV_SECRET_NAME,
	ENV_SECRET_VALUE,
	ENV_LEADS_OUTSIDE, /* it names a socket or a service that the jail cannot reach */
	ENV_NOT_LISTED,	   /* env.mode is clear */
	ENV_OURS,	   /* sjail sets it */
};

/* The fate of @name, whose @value may be NULL. *@rule is the rule behind it, or NULL. */
enum env_reason env_judge(const struct policy *policy, const char *name, const char *value,
			  const struct rule **rule);
