#include "jail/plan/plan.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/agent/agent.h"
#include "jail/plan/draft.h"
#include "jail/plan/view.h"

struct plan_mount *plan_add(struct plan *plan, enum mount_kind kind, const char *dest,
			    const char *why)
{
	struct plan_mount *mount = ARRAY_PUSH(plan->mounts, plan->mount_count);

	*mount = (struct plan_mount){ .kind = kind, .dest = xstrdup(dest), .why = xstrdup(why) };
	return mount;
}

void plan_mount_free(struct plan_mount *mount)
{
	free(mount->dest);
	free(mount->source);
	free(mount->why);
	buf_free(&mount->data);
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		plan_mount_free(&plan->mounts[i]);
	free(plan->mounts);
	free(plan->home_source);
	free(plan->cwd);
	strv_free(&plan->env);
	*plan = (struct plan){ 0 };
}

const struct plan_mount *plan_covering(const struct plan *plan, const char *path)
{
	const struct plan_mount *best = NULL;

	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];

		if (mount->kind != MOUNT_DIR && mount->kind != MOUNT_SYMLINK &&
		    path_within(path, mount->dest) &&
		    (!best || strlen(mount->dest) >= strlen(best->dest)))
			best = mount;
	}
	return best;
}

bool plan_shows_host(const struct plan_mount *mount)
{
	return mount && mount->kind == MOUNT_BIND && streq(mount->source, mount->dest);
}

bool plan_can_write(const struct plan *plan, const char *path)
{
	const struct plan_mount *mount = plan_covering(plan, path);

	return mount && (mount->flags & MOUNT_WRITABLE);
}

bool plan_is_private_home(const struct plan *plan, const struct plan_mount *mount)
{
	return mount && mount->kind == MOUNT_BIND && plan->home_source &&
	       streq(mount->source, plan->home_source);
}

static void choose_network(struct plan *plan, const struct policy *policy, bool in_job)
{
	enum net_mode mode = policy->net.mode;

	if (mode == NET_HOST)
		plan->network = PLAN_NET_HOST;
	else if (mode == NET_CLUSTER || in_job)
		plan->network = PLAN_NET_FENCED;
	else
		plan->network = PLAN_NET_PRIVATE;
	plan->proxy = mode == NET_PROXY || mode == NET_CLUSTER;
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

int plan_build(struct plan *plan, const struct policy *policy, char *const *env,
	       const struct plan_job *job, struct err *err)
{
	__attribute__((cleanup(draft_free))) struct draft draft = {
		.plan = plan, .policy = policy, .env = env, .job = job
	};

	choose_network(plan, policy, job != NULL);
	draft_system(&draft);
	if (draft_devices(&draft, err) < 0 || draft_home(&draft, err) < 0 ||
	    draft_trees(&draft, err) < 0 || draft_hide(&draft, err) < 0 ||
	    draft_protect(&draft, err) < 0)
		return -1;
	draft_etc(&draft);
	if (draft_commands(&draft, err) < 0)
		return -1;
	draft_home_copies(&draft);
	draft_agent(&draft);
	if (draft_arrange(&draft, err) < 0)
		return -1;
	plan->cwd = choose_cwd(&draft);
	draft_env(&draft);
	view_add(plan, policy);
	return 0;
}
