#include "plan/host_path.h"
#include "plan/recipe/recipe.h"

#include "plan/agent/agent.h"
#include "plan/named_paths.h"
#include "plan/plan.h"
#include "plan/secrets.h"

int policy_make(struct policy *policy, const struct policy_request *request, struct err *err)
{
	if (policy_load(policy, request, err) < 0)
		return -1;
	resolve_in_one_look(policy);

	if (plan_discover(policy, request->env, err) < 0)
		return -1;
	named_paths_discover(policy, request->env);
	agent_discover(policy, request->command, request->env);
	secret_hide_aws(policy, request->env);
	return policy_seal(policy, err);
}
