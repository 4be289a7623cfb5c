#include "jail/plan/plan.h"

int plan_discover(struct policy *policy, char *const *env, struct err *err)
{
	(void)policy;
	(void)env;
	(void)err;
	return 0;
}
