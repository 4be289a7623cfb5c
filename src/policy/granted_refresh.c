/*
 * Runs outside, on the sealed policy of a jail that runs or a job that waited. Its flags and config
 * may differ from those under which a grant was made, so each new path is checked again.
 */
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/enforce.h"
#include "policy/granted.h"
#include "policy/helper_env.h"
#include "policy/path_trust.h"

const struct rule *granted_rule(const struct policy *policy, const char *real, bool writable)
{
	rules_each(rule, writable ? &policy->fs.rw : &policy->fs.ro)
		if (rule->layer == LAYER_GRANT && streq(rule_path(rule), real))
			return rule;
	return NULL;
}

/* The rules of --grant-push are of the same layer, but stay as they were at the start. */
static bool is_refreshed_list(const struct key *key)
{
	return key->type == KEY_LIST && (key->flags & KEY_PATH || limit_key(key->name));
}

bool granted_any(const struct policy *policy)
{
	keys_each(key)
		if (is_refreshed_list(key))
			rules_each(rule, KEY_FIELD(const struct rules, policy, key))
				if (rule->layer == LAYER_GRANT)
					return true;
	return false;
}

static void strip(struct policy *policy)
{
	struct limit limit;
	struct err ignored;

	keys_each(key) {
		struct rules *list = KEY_FIELD(struct rules, policy, key);

		/* Emptied, a list of the only things allowed would allow anything. */
		for (size_t i = is_refreshed_list(key) ? list->n : 0; i-- > 0;)
			if (list->v[i].layer == LAYER_GRANT &&
			    (list->n > 1 || !(key->flags & KEY_ONLY)))
				rules_remove(list, i);
	}
	rules_each(old, &policy->slurm.ungranted) {
		if (limit_parse(&limit, old->value, &ignored) < 0 || limit.entry)
			continue;
		key_put(policy, limit.key, limit.number);
		if (old->layer != LAYER_DEFAULT)
			policy_set_source(policy, limit.key, old->layer, old->origin);
	}
	rules_free(&policy->slurm.ungranted);
}

/* The helpers' environment was fixed at the start, and they run outside. */
static int check_helpers(const struct policy *policy, const char *tree, struct err *err)
{
	auto_strv struct strv env = { 0 };

	helper_env_make(&env, policy, NULL);
	strv_each(entry, &env) {
		auto_strv struct strv parts = { 0 };

		strv_split(&parts, *entry + strcspn(*entry, "="), "=:, ");
		strv_each(part, &parts) {
			auto_walk struct walk walk = { 0 };

			if (**part == '/' && walk_path(&walk, *part, err) < 0)
				return -1;
			strv_each(stop, &walk.stops)
				if (path_within(*stop, tree))
					return err_set(err,
						       "Slurm's clients use %s outside the jail",
						       *part);
		}
	}
	return 0;
}

static int copy(struct policy *to, const struct policy *from, struct err *err)
{
	auto_json struct json_object *frozen = policy_freeze(from);

	return policy_thaw(to, frozen, err);
}

static int add_checked(struct policy *policy, const struct grant *grant, struct err *err)
{
	auto_policy struct policy trial = { 0 };

	if ((grant->kind == GRANT_RW && check_helpers(policy, grant->real, err) < 0) ||
	    copy(&trial, policy, err) < 0 || grant_apply(&trial, grant, err) < 0 ||
	    enforce_read_node(&trial, err) < 0 ||
	    enforce_scalars(&trial, ENFORCE_ON_NODE, err) < 0 ||
	    enforce_lists(&trial, ENFORCE_ON_NODE, err) < 0)
		return -1;
	enforce_done(&trial);
	if (!granted_rule(&trial, grant->real, grant->kind == GRANT_RW))
		return err_set(err, "it is gone, or the site's policy refuses it");
	return policy_seal(&trial, err) < 0 ? -1 : grant_apply(policy, grant, err);
}

int granted_refresh(struct policy *fresh, const struct policy *policy, bool may_add,
		    struct json_object *refused, struct err *err)
{
	auto_granted struct granted all = { 0 };

	if (granted_read(policy, &all, true, err) < 0)
		return -1;
	if (!all.n && !granted_any(policy))
		return 0;
	if (copy(fresh, policy, err) < 0)
		return -1;
	strip(fresh);
	for (size_t i = 0; i < all.n; i++) {
		struct grant grant = all.v[i];
		bool writes = grant.real && granted_rule(policy, grant.real, true);
		bool reads = grant.real && granted_rule(policy, grant.real, false);
		struct err why;
		int result = 0;

		if (reads && !may_add)
			grant.kind = GRANT_RO;
		if (!grant.real || writes || (reads && grant.kind == GRANT_RO))
			result = grant_apply(fresh, &grant, &why);
		else if (may_add)
			result = add_checked(fresh, &grant, &why);
		if (result < 0 && refused)
			json_add_text(refused, grant.real ?: grant.value, why.cause);
	}
	return policy_narrow(fresh, err) < 0 ? -1 : 1;
}
