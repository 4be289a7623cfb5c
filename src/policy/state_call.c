#include "policy/state_call.h"

#include "base/bounded_call.h"
#include "base/stall_watchdog.h"

#define STATE_WAIT_SECONDS 15

int state_call(const struct policy *policy, void (*call)(void *context),
	       void (*discard)(void *context), void *context, struct err *err)
{
	static struct call_bound bound = { .seconds = STATE_WAIT_SECONDS };

	if (bounded_call(&bound, call, discard, context))
		return 0;
	err_set(err, "the filesystem of %s does not answer", policy->state_dir);
	return err_remedy(err, "try again when it does, or tell your administrator");
}

void policy_suspect_trees(const struct policy *policy)
{
	stall_watchdog_suspect(policy->state_dir);
	stall_watchdog_suspect(policy->real_project);
	stall_watchdog_suspect(policy->real_home);
	rules_each(rule, &policy->fs.rw)
		stall_watchdog_suspect(rule->real);
	rules_each(rule, &policy->fs.ro)
		stall_watchdog_suspect(rule->real);
}
