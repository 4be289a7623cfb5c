#include "policy/enforce.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/hostrule.h"
#include "policy/keys.h"
#include "policy/path_trust.h"

static const struct rule *holder(const struct rules *list, const char *path)
{
	rules_each(rule, list)
		if (rule_holds(rule, path))
			return rule;
	return NULL;
}

/* Devices may be named by globs. */
static bool holds_device(const struct rules *list, const char *path)
{
	rules_each(rule, list)
		if (fnmatch(rule->value, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return true;
	return holder(list, path);
}

static const struct rule *overlap(const struct rules *list, const char *path)
{
	rules_each(rule, list)
		if (rule_holds(rule, path) || path_within(rule_path(rule), path))
			return rule;
	return NULL;
}

/* Would the scalar @key, left open, take the meaning from the site's list @rule? */
static bool threatens(const struct policy *policy, const struct key *key, const struct key *rule)
{
	const struct rules *list = KEY_FIELD(const struct rules, policy->enforced, rule);
	const char *opened = NULL;

	if (rule->type != KEY_LIST)
		return true;
	if (key->offset == offsetof(struct policy, fs.home))
		opened = policy->real_home;
	else if (key->offset == offsetof(struct policy, fs.host_tmp))
		opened = "/tmp";
	if (!(rule->flags & KEY_DENIES))
		return !opened || !holder(list, opened);
	if (!opened)
		return list->n;
	return list == &policy->enforced->site.deny_rw ? overlap(list, opened) :
							 holder(list, opened);
}

/* Caps the scalar @key if it could get round one of the site's rules, unless the site has set it.
 */
static void imply_cap(const struct policy *policy, const struct key *key)
{
	struct policy *site = policy->enforced;

	keys_each(rule) {
		const struct rule *source = policy_source(site, rule->name);
		auto_free char *origin = NULL;

		if (!source || policy_source(site, key->name) ||
		    !text_matches(rule->name, key->gets_round) || !threatens(policy, key, rule))
			continue;
		origin = xasprintf("%s, through enforce.%s", source->origin, rule->name);
		key_put(site, key, key->harmless);
		policy_set_source(site, key, LAYER_AUTO, origin);
	}
}

static bool users_wish(enum layer layer, enum enforce_stage stage)
{
	return stage == ENFORCE_AT_START && layer >= LAYER_USER && layer <= LAYER_FLAG;
}

static int refuse(const struct policy *site, const char *what, const char *value,
		  const char *origin, const char *rule, struct err *err)
{
	const struct key *key = key_find(rule);
	auto_free char *bound = NULL;

	if (key_is_scalar(key))
		bound = policy_value_text(site, rule);
	else if (key->type == KEY_OBJECTS)
		bound = xstrdup("the site's own list");
	else
		bound = rules_text(KEY_FIELD(const struct rules, site, key));
	err_set(err, "%s %s%s%s%s is refused by the site's rule enforce.%s (%s)", what, value,
		origin ? " (from " : "", origin ? origin : "", origin ? ")" : "", rule,
		policy_source(site, rule)->origin);
	return err_remedy(err, "keep to the rule, or ask your administrator; it says: %s", bound);
}

static bool scalar_within(const struct policy *policy, const struct policy *site,
			  const struct key *key)
{
	const char *ours, *theirs;

	if (key->type != KEY_TEXT)
		return key_within(key, key_get(policy, key), key_get(site, key));
	ours = *KEY_FIELD(char *const, policy, key);
	theirs = *KEY_FIELD(char *const, site, key);
	return ours && theirs ? streq(ours, theirs) : ours == theirs;
}

static int enforce_scalar(struct policy *policy, const struct key *key, enum enforce_stage stage,
			  struct err *err)
{
	const struct policy *site = policy->enforced;
	const struct rule *lock = policy_source(site, key->name);
	const struct rule *source = policy_source(policy, key->name);

	/* The locked value also replaces a stricter default, but a mere cap does not. */
	bool replaces =
		lock && lock->layer == LAYER_ENFORCE && stage == ENFORCE_AT_START && !source;

	if (!lock || (scalar_within(policy, site, key) && !replaces))
		return 0;
	if (source && users_wish(source->layer, stage)) {
		auto_free char *value = policy_value_text(policy, key->name);

		return refuse(site, key->name, value, source->origin, key->name, err);
	}
	/* A queued job's records stay where they are, and its clients are those that were found. */
	if (stage == ENFORCE_ON_NODE && (streq(key->name, "state_dir") ||
					 (streq(key->name, "slurm.bindir") && !site->slurm.bindir)))
		return 0;
	if (key->type == KEY_TEXT)
		str_replace(KEY_FIELD(char *, policy, key),
			    xstrdup(*KEY_FIELD(char *const, site, key)));
	else
		key_put(policy, key, key_get(site, key));
	policy_set_source(policy, key, LAYER_ENFORCE, lock->origin);
	return 0;
}

int enforce_scalars(struct policy *policy, enum enforce_stage stage, struct err *err)
{
	if (!policy->enforced)
		return 0;
	if (resolve_bounds(policy->enforced, err) < 0)
		return -1;
	keys_each(key)
		if (key->flags & KEY_WIDENS && key->gets_round[0] && key_is_scalar(key))
			imply_cap(policy, key);
	keys_each(key)
		if (key_is_scalar(key) && enforce_scalar(policy, key, stage, err) < 0)
			return -1;
	return 0;
}

static bool name_matches(const struct rules *patterns, const char *name)
{
	rules_each(pattern, patterns)
		if (streq(pattern->value, name) || fnmatch(pattern->value, name, 0) == 0)
			return true;
	return false;
}

/* Does @list, of entries of @key, allow all that @rule does? */
static bool covers(const struct key *key, const struct rules *list, const struct rule *rule)
{
	if (streq(key->name, "filesystem.devices"))
		return holds_device(list, rule_path(rule));
	if (key->flags & KEY_PATH)
		return holder(list, rule_path(rule));
	if (key->flags & KEY_HOST)
		return hostrule_find_cover(list, rule->value);
	if (key->flags & KEY_ONLY)
		return !list->n || rules_have(list, rule->value);
	return name_matches(list, rule->value);
}

/* Does the site's list @ceiling, if it gave one, leave out @rule? */
static bool above(const struct policy *site, const char *ceiling, const struct rule *rule)
{
	const struct key *key = key_find(ceiling);

	return policy_source(site, ceiling) &&
	       !covers(key, KEY_FIELD(const struct rules, site, key), rule);
}

/* $HOME may be another spelling of the account's home, or any directory at all. */
static bool in_own_home(const struct policy *policy, const char *path)
{
	struct stat given, own;

	return path_within(path, policy->account_home) ||
	       (path_within(path, policy->home) && stat(policy->home, &given) == 0 &&
		stat(policy->account_home, &own) == 0 && given.st_dev == own.st_dev &&
		given.st_ino == own.st_ino);
}

/* Has the site itself locked the scalar @name to anything but @value? */
static bool forbids(const struct policy *site, const char *name, int64_t value)
{
	const struct rule *lock = policy_source(site, name);

	return lock && lock->layer == LAYER_ENFORCE && key_get(site, key_find(name)) != value;
}

static const char *broken_by_path(const struct policy *policy, const struct rules *list,
				  const struct rule *rule)
{
	const struct policy *site = policy->enforced;
	const char *path = rule_path(rule);
	bool writes = list == &policy->fs.rw;

	if (list == &policy->fs.unprotect)
		return overlap(&site->fs.protect, path) ? "filesystem.protect" : NULL;
	if (holder(&site->fs.hide, path))
		return "filesystem.hide";
	if (writes && overlap(&site->site.deny_rw, path))
		return "deny_rw";
	if (writes && holder(&site->fs.protect, path))
		return "filesystem.protect";
	if (list != &policy->fs.copy && streq(path, policy->real_home) &&
	    forbids(site, "filesystem.home", HOME_READ))
		return "filesystem.home";
	if (streq(path, "/tmp") && forbids(site, "filesystem.host_tmp", true))
		return "filesystem.host_tmp";
	/* Each of these shows a path just as its neighbour would. */
	if (list == &policy->env.path && !path_within(path, policy->real_project) &&
	    above(site, "filesystem.ro", rule))
		return "filesystem.ro";
	if (list == &policy->fs.copy && !in_own_home(policy, rule->value) &&
	    above(site, "filesystem.ro", rule))
		return "filesystem.ro";
	if (list == &policy->fs.devices && !path_within(path, "/dev") &&
	    (above(site, "filesystem.rw", rule) || overlap(&site->site.deny_rw, path)))
		return above(site, "filesystem.rw", rule) ? "filesystem.rw" : "deny_rw";
	if (list != &policy->fs.devices && path_within(path, "/dev") &&
	    above(site, "filesystem.devices", rule))
		return "filesystem.devices";
	if (writes && policy_source(site, "filesystem.ro") &&
	    !policy_source(site, "filesystem.rw") && above(site, "filesystem.ro", rule))
		return "filesystem.ro";
	return NULL;
}

static const char *broken_by_variable(const struct policy *site, const struct key *key,
				      const struct rule *rule)
{
	auto_free char *name = env_name(rule->value);

	if (name_matches(&site->env.drop, name))
		return "env.drop";
	rules_each(locked, &site->env.set)
		if (key->type == KEY_MAP && starts_with(locked->value, name) &&
		    locked->value[strlen(name)] == '=' && !rules_have(&site->env.set, rule->value))
			return "env.set";
	return NULL;
}

/*
 * A scratch directory or an accepted gap can undo one of the rules @causes, in ways that cannot be
 * seen from here. So once the site enforces one of those, only the site adds to @list.
 */
static const char *broken_unseen(const struct policy *site, const struct rules *list,
				 const struct rule *rule, const char *const *causes)
{
	rules_each(other, list)
		if (other->layer == LAYER_SITE && streq(other->value, rule->value))
			return NULL;
	rules_each(source, &site->sources)
		if (source->layer == LAYER_ENFORCE && text_matches(source->value, causes))
			return source->value;
	return NULL;
}

/* The name of the enforced rule that @rule, an entry of @key, breaks; or NULL. */
static const char *broken_rule(const struct policy *policy, const struct key *key,
			       const struct rule *rule)
{
	const struct rules *list = KEY_FIELD(const struct rules, policy, key);
	const struct policy *site = policy->enforced;

	if (key->type == KEY_LIST && above(site, key->name, rule))
		return key->name;
	if (key->flags & KEY_WIDENS && key->gets_round[0] && !policy_source(site, key->name))
		return broken_unseen(site, list, rule, key->gets_round);
	if (key->flags & KEY_PATH)
		return broken_by_path(policy, list, rule);
	if (list == &policy->env.pass || list == &policy->env.set)
		return broken_by_variable(site, key, rule);
	if (list == &policy->net.direct && !policy_source(site, key->name) &&
	    above(site, "network.allow", rule))
		return "network.allow";
	return NULL;
}

static void add_enforced(struct rules *list, const struct rule *rule)
{
	rules_each(old, list)
		if (old->layer == LAYER_ENFORCE && streq(old->value, rule->value) &&
		    streq(rule_path(old), rule_path(rule)))
			return;
	rules_add(list, rule->value, LAYER_ENFORCE, rule->origin)->real = xstrdup(rule->real);
}

/*
 * Keeps the site's list @name as @ceiling, for what is decided later. If a job @had one from its
 * submission, only what both allow remains.
 */
static void lower_ceiling(struct rules *ceiling, bool had, const struct policy *site,
			  const char *name)
{
	const struct key *key = key_find(name);
	const struct rules *theirs = KEY_FIELD(const struct rules, site, key);
	struct rules both = { 0 };

	rules_each(rule, theirs)
		if (!had || covers(key, ceiling, rule))
			add_enforced(&both, rule);
	rules_each(rule, ceiling)
		if (covers(key, theirs, rule) && !covers(key, &both, rule))
			add_enforced(&both, rule);
	rules_free(ceiling);
	*ceiling = both;
}

static int enforce_list(struct policy *policy, const struct key *key, enum enforce_stage stage,
			struct err *err)
{
	const struct policy *site = policy->enforced;
	const struct rules *theirs = KEY_FIELD(const struct rules, site, key);
	struct rules *list = KEY_FIELD(struct rules, policy, key);

	for (size_t i = list->n; !(key->flags & KEY_DENIES) && i-- > 0;) {
		const struct rule *rule = &list->v[i];
		const char *broken = broken_rule(policy, key, rule);
		auto_free char *shown = NULL;

		if (!broken)
			continue;
		shown = key->type == KEY_MAP ? env_name(rule->value) : xstrdup(rule_path(rule));
		/* Emptied, a list of the only things allowed would allow anything. */
		if (users_wish(rule->layer, stage) || (key->flags & KEY_ONLY && list->n == 1))
			return refuse(site, key->name, shown, rule->origin, broken, err);
		rules_remove(list, i);
	}
	if (key->flags & KEY_DENIES || key->type == KEY_MAP || (key->flags & KEY_ONLY && !list->n))
		rules_each(rule, theirs)
			add_enforced(list, rule);
	return 0;
}

static int enforce_credentials(struct policy *policy, enum enforce_stage stage, struct err *err)
{
	const struct policy *site = policy->enforced;
	const struct rule *source = policy_source(policy, "credentials");

	if (!policy_source(site, "credentials"))
		return 0;
	if (source && users_wish(source->layer, stage) &&
	    json_object_array_length(policy->credentials))
		return refuse(site, "a list of", "credentials", source->origin, "credentials", err);
	json_object_put(policy->credentials);
	policy->credentials = json_object_get(site->credentials);
	policy_set_source(policy, key_find("credentials"), LAYER_ENFORCE,
			  policy_source(site, "credentials")->origin);
	return 0;
}

static int enforce_project(const struct policy *policy, struct err *err)
{
	const struct policy *site = policy->enforced;
	const char *project = policy->real_project, *broken = NULL;

	if (policy_source(site, "project_roots") && !holder(&site->site.project_roots, project))
		broken = "project_roots";
	else if (overlap(&site->site.deny_rw, project))
		broken = "deny_rw";
	else if (holder(&site->fs.hide, project))
		broken = "filesystem.hide";
	else if (holder(&site->fs.protect, project))
		broken = "filesystem.protect";
	return broken ? refuse(site, "the project", project, NULL, broken, err) : 0;
}

static int enforce_backend(struct policy *policy, struct err *err)
{
	const struct policy *site = policy->enforced;
	auto_free char *name = policy_value_text(policy, "backend");

	if (!site->backends.n)
		return 0;
	lower_ceiling(&policy->backends, policy->backends.n, site, "backends");
	if (policy->backends.n &&
	    (policy->backend == BACKEND_AUTO || policy_allows_backend(policy, policy->backend)))
		return 0;
	return refuse(site, "the backend", name, NULL, "backends", err);
}

int enforce_lists(struct policy *policy, enum enforce_stage stage, struct err *err)
{
	const struct policy *site = policy->enforced;

	if (!site)
		return 0;
	if (enforce_bar(policy, err) < 0 || enforce_project(policy, err) < 0 ||
	    enforce_backend(policy, err) < 0 || enforce_credentials(policy, stage, err) < 0)
		return -1;
	keys_each(key)
		if ((key->type == KEY_LIST || key->type == KEY_MAP) &&
		    !(key->flags & (KEY_INTERNAL | KEY_ENFORCE)) &&
		    enforce_list(policy, key, stage, err) < 0)
			return -1;
	if (policy_source(site, "filesystem.devices")) {
		lower_ceiling(&policy->fs.device_ceiling, policy->fs.has_device_ceiling, site,
			      "filesystem.devices");
		policy->fs.has_device_ceiling = true;
	}
	if (policy_source(site, "network.allow")) {
		lower_ceiling(&policy->net.allow_ceiling, policy->net.has_allow_ceiling, site,
			      "network.allow");
		policy->net.has_allow_ceiling = true;
	}
	return 0;
}

bool policy_allows_device(const struct policy *policy, const char *path)
{
	return !policy->fs.has_device_ceiling || holds_device(&policy->fs.device_ceiling, path);
}
