#include "plan/granted_trees.h"

#include "base/mem.h"
#include "plan/host_path.h"
#include "plan/repo.h"
#include "policy/granted.h"
#include "policy/path_trust.h"

static bool in_granted_tree(const struct policy *policy, const char *path)
{
	rules_each(rule, &policy->fs.rw)
		if (rule->layer == LAYER_GRANT && (!path || rule_holds(rule, path)))
			return true;
	return false;
}

static int protect(struct policy *policy, struct err *err)
{
	struct rules *list = &policy->fs.protect;
	auto_repo_paths struct repo_paths survey = { 0 };

	if (repo_list_protected(policy, &survey, err) < 0)
		return -1;
	strv_each(path, &survey.paths)
		if (in_granted_tree(policy, *path) && !rules_have(list, *path))
			policy_add_found(list, *path, NULL, "it runs or is obeyed outside");
	for (struct rule *rule = list->v; rule && rule < list->v + list->n; rule++) {
		auto_resolved struct resolved found = { 0 };

		if (rule->real || !in_granted_tree(policy, rule->value))
			continue;
		if (resolve_path(rule->value, &found) == 0)
			rule->real = take_ptr(&found.real);
		else if (found.closed && policy_jail_writes(policy, found.closed))
			return resolve_refuse_closed(found.closed, err);
	}
	return 0;
}

int granted_trees_refresh(struct policy *fresh, const struct policy *policy, bool may_add,
			  struct json_object *refused, struct err *err)
{
	int result = granted_refresh(fresh, policy, may_add, refused, err);

	return result > 0 && in_granted_tree(fresh, NULL) && protect(fresh, err) < 0 ? -1 : result;
}

int granted_trees_on_node(struct policy *policy, struct err *err)
{
	auto_policy struct policy other = { 0 };
	struct policy fresh = { 0 };
	int result =
		granted_any(policy) ? granted_trees_refresh(&fresh, policy, false, NULL, err) : 0;

	other = result > 0 ? *policy : fresh;
	if (result > 0)
		*policy = fresh;
	return result < 0 ? -1 : 0;
}
