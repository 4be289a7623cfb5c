#include "plan/discover.h"

#include <fnmatch.h>
#include <sys/utsname.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/copies.h"
#include "plan/own_addresses.h"
#include "plan/pass_env.h"
#include "plan/plan.h"
#include "plan/repo.h"
#include "plan/secrets.h"

bool discover_resolve(const struct policy *policy, const char *path, struct resolved *found)
{
	if (resolve_path(path, found) < 0)
		return false;
	for (size_t i = 0; i < found->link_count; i++) {
		const struct path_link *link = &found->links[i];

		/* A jail makes links that are the user's, and can move anyone's. */
		if (policy_jail_writes(policy, link->path))
			return false;
		/* A colleague's must not choose among the user's files. */
		if (link->owner == policy->uid ?
			    policy_jail_wrote(policy, link->path) :
			    !id_is_system(link->owner) && found->st.st_uid == policy->uid)
			return false;
	}
	return true;
}

char *discover_other_home(const struct policy *policy)
{
	auto_resolved struct resolved found = { 0 };

	if (streq(policy->account_home, policy->home) ||
	    resolve_path(policy->account_home, &found) < 0 || streq(found.real, "/") ||
	    streq(found.real, policy->real_home))
		return NULL;
	return take_ptr(&found.real);
}

static bool holds_secrets(const char *home, const char *real)
{
	const char *relative;

	if (path_within(home, real))
		return true;
	if (!path_within(real, home))
		return false;
	relative = real + strlen(home) + 1;
	for (const char *const *store = secret_stores; *store; store++)
		if (path_within(*store, relative) || path_within(relative, *store))
			return true;
	return false;
}

bool discover_too_wide(const struct policy *policy, const struct resolved *found)
{
	static const char *const shared[] = { "/home",	  "/mnt",      "/media",   "/var",
					      "/var/lib", "/srv",      "/scratch", "/data",
					      "/project", "/projects", "/work",	   NULL };
	auto_free char *homes = path_parent(policy->real_home);
	auto_free char *parent = path_parent(found->real);
	auto_free char *other_home = discover_other_home(policy);
	bool directory = S_ISDIR(found->st.st_mode);

	if (!directory && !S_ISREG(found->st.st_mode))
		return true;
	if (path_within(found->real, "/run") || path_within(found->real, "/dev") ||
	    text_matches(found->real, shared) || discover_on_windows(found->real))
		return true;
	if (directory && (found->st.st_mode & S_ISVTX) && (found->st.st_mode & S_IWOTH))
		return true;
	/* Somebody else's home. */
	if (streq(parent, homes) && !id_is_system(found->st.st_uid))
		return true;
	if (path_within(policy->state_dir, found->real) ||
	    path_within(found->real, policy->state_dir))
		return true;
	return holds_secrets(policy->real_home, found->real) ||
	       (other_home && holds_secrets(other_home, found->real));
}

bool discover_on_windows(const char *path)
{
	struct utsname system;

	if (fnmatch("/mnt/[a-z]", path, FNM_PATHNAME | FNM_LEADING_DIR) != 0)
		return false;
	return getenv("WSL_DISTRO_NAME") ||
	       (uname(&system) == 0 && strcasestr(system.release, "microsoft"));
}

/* Makes sure that the rules in @list which were taken for absent are not just shut away. */
static int check_absent(const struct policy *policy, struct rules *list, struct err *err)
{
	for (struct rule *rule = list->v; rule && rule < list->v + list->n; rule++) {
		auto_resolved struct resolved found = { 0 };
		bool there;

		/* A jail may have written a project's rule, and a look-up can mount a filesystem.
		 */
		if (rule->real ||
		    (rule->layer == LAYER_PROJECT && !policy_jail_writes(policy, rule->value)))
			continue;
		there = list == &policy->fs.ro ? discover_resolve(policy, rule->value, &found) :
						 resolve_path(rule->value, &found) == 0;
		if (found.closed && policy_jail_writes(policy, found.closed))
			return resolve_refuse_closed(found.closed, err);
		/* A running jail may have opened the way since the rule was read. */
		if (there)
			rule->real = take_ptr(&found.real);
	}
	return 0;
}

int plan_discover(struct policy *policy, char *const *env, struct err *err)
{
	if (check_absent(policy, &policy->fs.hide, err) < 0 ||
	    check_absent(policy, &policy->fs.protect, err) < 0 ||
	    check_absent(policy, &policy->fs.ro, err) < 0)
		return -1;
	discover_software(policy, env);
	copies_discover(policy);
	own_addresses_discover(policy);
	pass_env_collect(policy, env);
	return repo_discover(policy, err);
}
