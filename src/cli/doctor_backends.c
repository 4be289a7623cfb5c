#include "cli/doctor_backends.h"

#include "cli/checklist.h"
#include "jail/backend/backend.h"
#include "jail/backend/nfs_race.h"
#include "jail/supervisor/jail.h"
#include "plan/recipe/recipe.h"
#include "policy/helper_env.h"

static int probe(const struct cli *cli, const struct policy *policy, enum backend_name name,
		 enum backend_name *chosen, struct err *err)
{
	auto_plan struct plan plan = { 0 };
	auto_strv struct strv helper_env = { 0 };
	struct policy homeless = *policy; /* a private home would have to be made, and stay */
	struct jail_spec spec = { .policy = &homeless,
				  .plan = &plan,
				  .outside_env = cli->request.env };

	if (homeless.fs.home == HOME_PRIVATE)
		homeless.fs.home = HOME_TMPFS;
	homeless.fs.stand_ins = (struct rules){ 0 };
	if (plan_build(&plan, &homeless, cli->request.env, NULL, err) < 0)
		return -1;
	helper_env_make(&helper_env, policy, cli->request.env);
	spec.helper_env = strv_array(&helper_env);
	return jail_probe(&spec, name, chosen, err);
}

void doctor_check_backends(struct json_object *list, const struct cli *cli,
			   const struct policy *policy)
{
	enum backend_name used = BACKEND_AUTO, unused;
	struct err err = { 0 };

	if (probe(cli, policy, policy->backend, &used, &err) < 0) {
		checklist_add_err(list, FINDING_FAIL, "backend", &err);
	} else {
		checklist_add(list, FINDING_OK, "backend", "%s", jail_backend_text(used));
		checklist_soften(list, "user namespaces");
		checklist_soften(list, "AppArmor");
	}
	if ((!backend_get(used) || backend_get(used)->mounts) &&
	    nfs_race_in(policy->real_project)) {
		checklist_add(list, FINDING_WARN, NFS_RACE_GAP,
			      "on NFS, this kernel lets a jail detach a mount for a moment: a hide "
			      "in the "
			      "project needs the gap " NFS_RACE_GAP
			      ", and protected files can be changed");
		checklist_fix(
			list,
			"keep secrets out of writable trees and heed sjail's warnings, or ask "
			"your administrator for Linux 6.1.101, 6.6.42, 6.10 or later");
	}
	for (const char *const *text = jail_differences(used); *text; text++)
		checklist_add(list, FINDING_NOTE, "difference", "%s", *text);
	for (enum backend_name name = BACKEND_AUTO + 1; backend_get(name); name++) {
		const char *text = jail_backend_text(name);

		if (name == used || !policy_allows_backend(policy, name))
			continue;
		if (probe(cli, policy, name, &unused, &err) < 0)
			checklist_add(list, FINDING_NOTE, text, "%s", err.cause);
		else
			checklist_add(list, FINDING_NOTE, text, "would work too");
	}
}
