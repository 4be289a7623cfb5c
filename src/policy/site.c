/* Reading the site's `enforce` section, with its parts for groups and users. */
#include <fnmatch.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/containers.h"
#include "policy/document.h"
#include "policy/enforce.h"
#include "policy/keys.h"
#include "policy/member.h"
#include "policy/merge.h"
#include "policy/path_trust.h"

/* enforce.groups or enforce.users. */
struct sections {
	const char *key, *noun;
	member_test *test;
};

static void gather(struct rules *all, const struct rules *some)
{
	rules_each(rule, some)
		rules_add(all, rule->value, rule->layer, rule->origin);
}

static int read_sections(const struct merge *merge, struct json_object *enforce,
			 const struct sections *kind, enum enforce_stage stage, struct err *err)
{
	struct json_object *all;

	if (!json_object_object_get_ex(enforce, kind->key, &all))
		return 0;
	if (!json_object_is_type(all, json_type_object))
		return err_set(err,
			       "%s: enforce.%s: expected an object, with a section for each %s",
			       merge->origin, kind->key, kind->noun);
	json_object_object_foreach(all, name, section) {
		auto_free char *prefix = xasprintf("enforce.%s.%s.", kind->key, name);
		auto_free char *origin =
			xasprintf("%s, for the %s %s", merge->origin, kind->noun, name);
		auto_policy struct policy scratch = { 0 };
		struct merge inner = *merge;
		int member = kind->test(merge->context->user, name, err);

		if (member < 0)
			return err_prefix(err, "%s: enforce.%s", merge->origin, kind->key);
		policy_init(&scratch);
		inner.policy = &scratch;
		inner.section = prefix;
		inner.others = NULL;
		if (merge_object(&inner, section, err) < 0)
			return -1;
		if (stage == ENFORCE_CHECK_ONLY) {
			gather(&merge->policy->seccomp.deny, &scratch.seccomp.deny);
			gather(&merge->policy->site.groups, &scratch.site.groups);
			gather(&merge->policy->site.barred_groups, &scratch.site.barred_groups);
			continue;
		}
		inner.policy = merge->policy;
		inner.origin = origin;
		if (member && merge_object(&inner, section, err) < 0)
			return -1;
	}
	return 0;
}

static int look_up_groups(const char *user, const struct rules *groups, const char *key,
			  struct err *err)
{
	rules_each(group, groups)
		if (member_in_group(user, group->value, err) < 0)
			return err_prefix(err, "%s: enforce.%s", group->origin, key);
	return 0;
}

int enforce_check_groups(const struct policy *site, const char *user, struct err *err)
{
	if (look_up_groups(user, &site->site.groups, "jobs.groups", err) < 0)
		return -1;
	return look_up_groups(user, &site->site.barred_groups, "barred.groups", err);
}

int enforce_read(struct policy *policy, struct json_object *document, const char *origin,
		 enum enforce_stage stage, struct err *err)
{
	static const char *const others[] = { "groups", "users", NULL };
	/* In this order, so that a user's own section has the last word. */
	static const struct sections kinds[] = { { "groups", "group", member_in_group },
						 { "users", "user", member_is_user } };
	struct json_object *section;
	struct merge merge = { .context = policy,
			       .layer = LAYER_ENFORCE,
			       .origin = origin,
			       .section = "enforce.",
			       .others = others,
			       .base = policy->project };

	if (!json_object_object_get_ex(document, "enforce", &section))
		return 0;
	merge.policy = policy->enforced = xcalloc(1, sizeof(*policy->enforced));
	policy_init(merge.policy);
	if (merge_object(&merge, section, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (read_sections(&merge, section, &kinds[i], stage, err) < 0)
			return -1;
	return 0;
}

int enforce_bar(const struct policy *policy, struct err *err)
{
	const struct policy *site = policy->enforced;
	int by_name = member_of_any(policy->user, &site->site.barred_users, member_is_user, err);
	int by_group = member_of_any(policy->user, &site->site.barred_groups, member_in_group, err);

	if (by_name > 0 || by_group > 0) {
		err_set(err, "this site has barred %s from sjail, by its rule enforce.barred.%s",
			policy->user, by_name > 0 ? "users" : "groups");
		return err_remedy(err, "ask your administrator to lift the bar");
	}
	if (by_name < 0 || by_group < 0)
		return err_prefix(err, "cannot tell whether enforce.barred names you");
	return 0;
}

void enforce_done(struct policy *policy)
{
	if (policy->enforced)
		policy_free(policy->enforced);
	free(take_ptr(&policy->enforced));
}

/* The rest of the file is checked too: a slip in the word "enforce" would lift every rule. */
int enforce_read_node(struct policy *policy, struct err *err)
{
	const char *path = SITE_POLICY_PATH;
	auto_json struct json_object *document = NULL;
	auto_policy struct policy scratch = { 0 };
	const struct merge merge = { .policy = &scratch,
				     .context = policy,
				     .layer = LAYER_SITE,
				     .origin = path,
				     .base = policy->project,
				     .check_only = true };

	policy_init(&scratch);
	if (document_read_site(path, &document, err) < 0 ||
	    (document && merge_document(&merge, document, err) < 0))
		return -1;
	return enforce_read(policy, document, path, ENFORCE_ON_NODE, err);
}

int policy_narrow(struct policy *policy, struct err *err)
{
	int result = 0;

	if (enforce_read_node(policy, err) < 0 ||
	    enforce_scalars(policy, ENFORCE_ON_NODE, err) < 0 ||
	    containers_apply(policy, err) < 0 || enforce_lists(policy, ENFORCE_ON_NODE, err) < 0)
		result = -1;
	enforce_done(policy);
	return result;
}

void policy_narrow_env(const struct policy *policy, struct strv *env)
{
	rules_each(drop, &policy->env.drop) {
		for (size_t i = env->n; drop->layer == LAYER_ENFORCE && i-- > 0;) {
			auto_free char *name = env_name(env->v[i]);

			if (fnmatch(drop->value, name, 0) == 0)
				strv_remove(env, i);
		}
	}
	rules_each(setting, &policy->env.set)
		if (setting->layer == LAYER_ENFORCE)
			env_put(env, setting->value);
}
