/* Reading the site's `enforce` section, with its parts for groups and jobs. */
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/enforce.h"
#include "policy/keys.h"
#include "policy/merge.h"
#include "policy/resolve.h"

#define GROUPS_MAX 65536

/* 1 if @user is in @name. A group that cannot be looked up is an error: its rules would lapse. */
static int in_group(const char *user, const char *name, struct err *err)
{
	auto_free gid_t *groups = NULL;
	const struct passwd *account;
	const struct group *group = getgrnam(name);
	unsigned long long gid = group ? group->gr_gid : 0;
	int count = GROUPS_MAX;

	if (!group && !text_to_uint(name, UINT32_MAX, &gid)) {
		err_set(err, "there is no group \"%s\" on this host", name);
		return err_remedy(err,
				  "ask your administrator to correct the name, or give its number");
	}
	account = getpwnam(user);
	if (account && account->pw_uid == getuid() && (getgid() == gid || group_member((gid_t)gid)))
		return 1;
	if (!account)
		return getgid() == gid || group_member((gid_t)gid);
	groups = xcalloc(GROUPS_MAX, sizeof(*groups));
	if (getgrouplist(user, account->pw_gid, groups, &count) < 0)
		return err_set(err, "cannot list the groups of %s", user);
	while (count-- > 0)
		if (groups[count] == gid)
			return 1;
	return 0;
}

static void gather(struct rules *all, const struct rules *some)
{
	rules_each(rule, some)
		rules_add(all, rule->value, rule->layer, rule->origin);
}

static int read_groups(const struct merge *merge, struct json_object *groups,
		       enum enforce_stage stage, struct err *err)
{
	if (!json_object_is_type(groups, json_type_object))
		return err_set(
			err,
			"%s: enforce.groups: expected an object, with a section for each group",
			merge->origin);
	json_object_object_foreach(groups, name, section) {
		auto_free char *prefix = xasprintf("enforce.groups.%s.", name);
		auto_free char *origin = xasprintf("%s, for the group %s", merge->origin, name);
		auto_policy struct policy scratch = { 0 };
		struct merge inner = *merge;
		int member = in_group(merge->context->user, name, err);

		if (member < 0)
			return err_prefix(err, "%s: enforce.groups", merge->origin);
		policy_init(&scratch);
		inner.policy = &scratch;
		inner.section = prefix;
		inner.others = NULL;
		if (merge_object(&inner, section, err) < 0)
			return -1;
		if (stage == ENFORCE_CHECK_ONLY) {
			gather(&merge->policy->seccomp.deny, &scratch.seccomp.deny);
			gather(&merge->policy->site.groups, &scratch.site.groups);
			continue;
		}
		inner.policy = merge->policy;
		inner.origin = origin;
		if (member && merge_object(&inner, section, err) < 0)
			return -1;
	}
	return 0;
}

int enforce_read(struct policy *policy, struct json_object *document, const char *origin,
		 enum enforce_stage stage, struct err *err)
{
	static const char *const others[] = { "groups", NULL };
	struct json_object *section, *groups;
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
	if (json_object_object_get_ex(section, "groups", &groups))
		return read_groups(&merge, groups, stage, err);
	return 0;
}

void enforce_done(struct policy *policy)
{
	if (policy->enforced)
		policy_free(policy->enforced);
	free(take_ptr(&policy->enforced));
}

/* The rest of the file is checked too: a slip in the word "enforce" would lift every rule. */
static int read_on_node(struct policy *policy, struct err *err)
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

	if (read_on_node(policy, err) < 0 || enforce_scalars(policy, ENFORCE_ON_NODE, err) < 0 ||
	    enforce_lists(policy, ENFORCE_ON_NODE, err) < 0)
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

static bool lists(const struct rules *list, const char *name)
{
	return rules_have(list, "*") || (name && rules_have(list, name));
}

int enforce_matches_job(const struct policy *site, const struct job_identity *job, struct err *err)
{
	bool member = rules_have(&site->site.groups, "*");

	rules_each(group, &site->site.groups) {
		int found = streq(group->value, "*") ? 1 : in_group(job->user, group->value, err);

		if (found < 0)
			return err_prefix(err, "%s: enforce.jobs.groups", group->origin);
		member |= found;
	}
	return member || lists(&site->site.users, job->user) ||
	       lists(&site->site.accounts, job->account) ||
	       lists(&site->site.partitions, job->partition) || lists(&site->site.qos, job->qos);
}

int policy_forces_job(const struct job_identity *job, struct err *err)
{
	auto_policy struct policy policy = { .user = xstrdup(job->user),
					     .home = xstrdup("/"),
					     .account_home = xstrdup("/"),
					     .project = xstrdup("/") };

	if (read_on_node(&policy, err) < 0)
		return -1;
	return policy.enforced ? enforce_matches_job(policy.enforced, job, err) : 0;
}
