/* The stages that turn a policy into a plan, in their order. */
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/acls.h"
#include "plan/agent/agent.h"
#include "plan/container_runtimes.h"
#include "plan/draft.h"
#include "plan/prompt.h"
#include "plan/recipe/recipe.h"
#include "plan/stand_ins.h"
#include "plan/user_packages.h"
#include "plan/view.h"

static void choose_network(struct plan *plan, const struct policy *policy,
			   const struct plan_job *job)
{
	enum net_mode mode = policy->net.mode;

	if (mode == NET_HOST)
		plan->network = PLAN_NET_HOST;
	else if (mode == NET_CLUSTER || job)
		plan->network = PLAN_NET_FENCED;
	else
		plan->network = PLAN_NET_PRIVATE;
	/* On the host's own loopback, other users could spend the proxy's credentials. */
	plan->proxy = (mode == NET_PROXY || mode == NET_CLUSTER) && !(job && job->unfenced);
	plan->chaperon = policy->slurm.enabled;
}

/* The current directory if it is in the project, under the project's own spelling. */
static char *choose_cwd(const struct draft *draft)
{
	const struct policy *policy = draft->policy;
	auto_free char *cwd = draft->job ? NULL : getcwd(NULL, 0);

	if (!cwd || !path_within(cwd, policy->real_project) || draft_hides(draft, cwd))
		return xstrdup(draft->job ? policy->real_project : policy->project);
	return xasprintf("%s%s", policy->project, cwd + strlen(policy->real_project));
}

int plan_begin(struct plan *plan, const struct policy *policy, char *const *env,
	       const struct plan_job *job, struct err *err)
{
	__attribute__((cleanup(draft_free))) struct draft draft = {
		.plan = plan, .policy = policy, .env = env, .job = job
	};

	choose_network(plan, policy, job);
	draft_system(&draft);
	if (draft_devices(&draft, err) < 0 || draft_home(&draft, err) < 0 ||
	    draft_trees(&draft, err) < 0 || draft_hide(&draft, err) < 0 ||
	    draft_protect(&draft, err) < 0)
		return -1;
	draft_etc(&draft);
	draft_prompt(&draft);
	if (draft_commands(&draft, err) < 0)
		return -1;
	draft_container_runtimes(&draft);
	draft_home_copies(&draft);
	draft_agent(&draft);
	draft_stand_ins(&draft);
	if (draft_automounts(&draft, err) < 0 || draft_arrange(&draft, err) < 0)
		return -1;
	plan->cwd = choose_cwd(&draft);
	draft_env(&draft);
	draft_container_env(&draft);
	draft_acls(&draft);
	if (draft_hide_credentials(&draft, err) < 0)
		return -1;
	draft_user_packages(&draft);
	return 0;
}

int plan_finish(struct plan *plan, const struct policy *policy, char *const *env,
		const struct plan_job *job, struct err *err)
{
	struct draft draft = { .plan = plan, .policy = policy, .env = env, .job = job };

	if (job && draft_job(&draft, err) < 0)
		return -1;
	if (plan->proxy) {
		draft_proxy(&draft);
		if (draft_credentials(&draft, err) < 0)
			return -1;
	}
	draft_late_env(&draft);
	view_add(plan, policy);
	return 0;
}

int plan_build(struct plan *plan, const struct policy *policy, char *const *env,
	       const struct plan_job *job, struct err *err)
{
	return plan_begin(plan, policy, env, job, err) < 0 ?
		       -1 :
		       plan_finish(plan, policy, env, job, err);
}
