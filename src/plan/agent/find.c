/* Turns what a profile names into rules, so that hiding and the site's ceilings apply to it. */
#include <dirent.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/agent/agent.h"
#include "plan/discover.h"
#include "policy/keys.h"
#include "policy/profile.h"

#define WHY_INSTALL "the agent's installation"
#define WHY_SHOWN "your files for the agent"

/* A profile's word outweighs the default that hides an agent's whole directory. */
static void add_rule(struct rules *list, const char *path, const char *real, const char *why)
{
	if (list->n < DISCOVER_RULES_MAX)
		rules_add(list, path, LAYER_PROFILE, why)->real = xstrdup(real);
}

/* The user's files may be links into the project, and they run code outside. */
static bool protect_if_writable(struct policy *policy, const char *real)
{
	if (!policy_jail_writes(policy, real))
		return false;
	add_rule(&policy->fs.protect, real, real, WHY_SHOWN);
	return true;
}

static void add_program(struct policy *policy, const char *path)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *spelled = path_clean(path);

	discover_program(policy, path, WHY_INSTALL);
	if (!discover_resolve(policy, spelled, &found) || !found.link_count)
		return;
	/* That leaves out a link into the agent's own directory, which holds secrets too. */
	rules_each(rule, &policy->fs.ro) {
		if (rule->layer == LAYER_PROFILE && rule->real &&
		    path_within(found.real, rule->real)) {
			add_rule(&policy->fs.ro, spelled, found.real, WHY_INSTALL);
			return;
		}
	}
}

static void find_program(struct policy *policy, const char *name, char *const *env)
{
	auto_strv struct strv dirs = { 0 };

	if (strchr(name, '/')) {
		if (name[0] == '/')
			add_program(policy, name);
		return;
	}
	strv_split(&dirs, env_get(env, "PATH"), ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, name);

		if (path[0] == '/' && !discover_on_windows(path) && access(path, X_OK) == 0) {
			add_program(policy, path);
			return;
		}
	}
}

static void hide_dotenv(struct policy *policy, const char *dir)
{
	auto_free char *path = path_join(dir, ".env");
	struct stat st;

	if (resolve_exact(path, &st) == 0 && S_ISREG(st.st_mode))
		policy_hide(policy, path, LAYER_PROFILE, "a skill's secrets");
}

/* Skills are often links to where they were checked out, and keep their keys in a .env file. */
static void add_members(struct policy *policy, const char *real)
{
	auto_strv struct strv dirs = { 0 }, links = { 0 };

	hide_dotenv(policy, real);
	(void)resolve_list(real, DT_DIR, &dirs);
	(void)resolve_list(real, DT_LNK, &links);
	strv_each(dir, &dirs)
		hide_dotenv(policy, *dir);
	strv_each(link, &links) {
		auto_resolved struct resolved found = { 0 };

		if (!discover_resolve(policy, *link, &found) || discover_too_wide(policy, &found) ||
		    protect_if_writable(policy, found.real))
			continue;
		add_rule(&policy->fs.ro, *link, found.real, WHY_SHOWN);
		hide_dotenv(policy, found.real);
	}
}

/*
 * Rules hold the canonical path alone. With the user's spelling, a ~/.claude that is a link to
 * scratch would become that link inside, and the agent would have nowhere to write.
 */
static void add_tree(struct policy *policy, const char *path, bool members)
{
	auto_free char *source = profile_source(policy, path);
	auto_resolved struct resolved found = { 0 };

	if (!discover_resolve(policy, source, &found) ||
	    (!S_ISDIR(found.st.st_mode) && !S_ISREG(found.st.st_mode)))
		return;
	/* Under its own name it may be within an agent's directory, this one's or another's. */
	if (!streq(path_base(found.real), path_base(path)) && discover_too_wide(policy, &found))
		return;
	if (path_within(policy->real_home, found.real) || plan_never_shows(policy, found.real))
		return;
	if (!protect_if_writable(policy, found.real))
		add_rule(&policy->fs.ro, found.real, found.real, members ? WHY_SHOWN : WHY_INSTALL);
	if (members && S_ISDIR(found.st.st_mode))
		add_members(policy, found.real);
}

static void add_copy(struct policy *policy, const char *path)
{
	auto_free char *source = profile_source(policy, path);
	auto_resolved struct resolved found = { 0 };

	if (!discover_resolve(policy, source, &found) || !S_ISREG(found.st.st_mode) ||
	    plan_never_shows(policy, found.real))
		return;
	protect_if_writable(policy, found.real);
	add_rule(&policy->fs.copy, source, found.real, AGENT_WHY_SETTINGS);
}

/* The agent's directory holds the same keys wherever its variable puts it. */
static void hide_relocated(struct policy *policy, struct json_object *moves)
{
	if (!moves)
		return;
	json_object_object_foreach(moves, from, to) {
		auto_resolved struct resolved found = { 0 };

		(void)from;
		if (json_as_str(to) && resolve_path(json_as_str(to), &found) == 0 &&
		    !path_within(policy->real_home, found.real))
			policy_hide(policy, found.real, LAYER_DEFAULT,
				    "the agent's store of secrets");
	}
}

/* These go first, since the last setting of a name wins. */
static void set_variables(struct policy *policy, struct json_object *variables)
{
	struct rules *set = &policy->env.set;

	if (!variables)
		return;
	json_object_object_foreach(variables, name, value) {
		auto_free char *entry = xasprintf("%s=%s", name, json_as_str(value));
		struct rule rule = *rules_add(set, entry, LAYER_PROFILE, "agent.skip_permissions");

		memmove(set->v + 1, set->v, (set->n - 1) * sizeof(rule));
		set->v[0] = rule;
	}
}

void agent_discover(struct policy *policy, const char *command, char *const *env)
{
	struct json_object *section = policy->agent.section, *item;
	struct json_object *no_prompts = json_get(section, "no_prompts", json_type_object);

	if (!policy->agent.name)
		return;
	for (size_t i = 0; (item = profile_item(section, "install", i)); i++)
		add_tree(policy, json_as_str(item), false);
	find_program(policy, agent_is_command(policy, command) ? command : policy->agent.name, env);
	for (size_t i = 0; (item = profile_item(section, "programs", i)); i++)
		find_program(policy, json_as_str(item), env);
	for (size_t i = 0; (item = profile_item(section, "show", i)); i++)
		add_tree(policy, json_as_str(item), true);
	for (size_t i = 0; (item = profile_item(section, "settings", i)); i++)
		add_copy(policy, json_get_str(item, "path"));
	for (size_t i = 0; (item = profile_item(section, "instructions", i)); i++)
		add_copy(policy, json_as_str(item));
	hide_relocated(policy, json_get(section, "moved", json_type_object));
	if (policy->agent.skip_permissions)
		set_variables(policy, json_get(no_prompts, "env", json_type_object));
}
