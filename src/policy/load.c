/* The layers, in order. */
#include "policy/load.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/containers.h"
#include "policy/document.h"
#include "policy/enforce.h"
#include "policy/granted.h"
#include "policy/keys.h"
#include "policy/merge.h"
#include "policy/path_trust.h"
#include "policy/profile.h"
#include "policy/push_grant.h"
#include "policy/state.h"
#include "policy/state_place.h"

#define PROFILE_NAME_MAX 64
#define FLAGS_ORIGIN "the command line"

static const char *const mailers[] = { "mail",	  "mailx", "Mail",     "s-nail", "mutt",
				       "neomutt", "msmtp", "sendmail", "ssmtp" };

static bool is_home_like(const char *path)
{
	return path && path[0] == '/' && path[strspn(path, "/")];
}

int load_identity(struct policy *policy, char *const *env, struct err *err)
{
	const struct passwd *account = getpwuid(getuid());
	const char *home = env_get(env, "HOME"), *base = env_get(env, "XDG_CONFIG_HOME");
	const char *account_home = account && account->pw_dir[0] == '/' ? account->pw_dir : NULL;
	auto_walk struct walk walk = { 0 };
	auto_free char *config = NULL;
	struct utsname host;

	policy_init(policy);
	if (!is_home_like(home))
		home = account_home;
	if (!is_home_like(home)) {
		err_set(err, "user %u has no home directory", getuid());
		return err_remedy(err, "set HOME to a directory of your own");
	}
	if (uname(&host) < 0)
		return err_errno(err, "cannot get this host's name");
	policy->uid = getuid();
	policy->gid = getgid();
	policy->user = account ? xstrdup(account->pw_name) : xasprintf("%u", getuid());
	policy->shell =
		xstrdup(account && account->pw_shell[0] == '/' ? account->pw_shell : "/bin/sh");
	policy->home = path_clean(home);
	policy->account_home = path_clean(account_home ? account_home : home);
	policy->jail_id = text_random_hex(6);
	policy->submit_host = xstrdup(host.nodename);
	config = base && base[0] == '/' ? path_join(base, "sjail/config.json") :
					  path_join(policy->home, ".config/sjail/config.json");
	policy->user_config = path_clean(config);
	policy->state_dir = state_default_dir(policy, env);
	for (size_t i = 0; i < ARRAY_LEN(mailers); i++)
		rules_add(&policy->block, mailers[i], LAYER_DEFAULT,
			  "mailers are blocked by default");
	if (walk_path(&walk, policy->home, err) < 0)
		return -1;
	policy->real_home = take_ptr(&walk.real);
	return 0;
}

char *load_cwd(char *const *env, struct err *err)
{
	const char *pwd = env_get(env, "PWD");
	struct stat here, there;
	char *path;

	if (pwd && pwd[0] == '/' && !strstr(pwd, "/..") && stat(".", &here) == 0 &&
	    stat(pwd, &there) == 0 && here.st_dev == there.st_dev && here.st_ino == there.st_ino)
		return path_clean(pwd);
	path = getcwd(NULL, 0);
	if (path && path[0] == '/')
		return path;
	free(path);
	err_errno(err, "cannot find the current directory");
	err_remedy(err, "change to a directory that exists");
	return NULL;
}

/* Sets the project. *@given is its path before any ".." was taken out. */
static int locate_project(struct policy *policy, const struct policy_request *request, char **given,
			  struct err *err)
{
	struct merge merge = { .context = policy, .layer = LAYER_FLAG };
	const char *path = request->project ? request->project : ".";
	auto_walk struct walk walk = { 0 };
	auto_free char *cwd = NULL;

	if (path[0] != '/' && !(merge.base = cwd = load_cwd(request->env, err)))
		return -1;
	*given = merge_expand_path(&merge, path, err);
	if (!*given || walk_path(&walk, *given, err) < 0)
		return err_prefix(err, "the project");
	policy->project = walk_spelling(&walk, *given);
	policy->real_project = take_ptr(&walk.real);
	return 0;
}

static int check_project(const struct policy *policy, const char *given, struct err *err)
{
	/* Only earlier jails can have planted a link on the way to this one's project. */
	struct policy earlier = { .state_dir = policy->state_dir };
	auto_walk struct walk walk = { .distrust = &earlier }, account = { 0 };
	const char *project = policy->real_project;
	struct stat st;

	if (stat(project, &st) < 0)
		return err_errno(err, "cannot use %s as the project", policy->project);
	if (!S_ISDIR(st.st_mode))
		return err_set(err, "cannot use %s as the project: not a directory",
			       policy->project);
	if (!streq(policy->account_home, policy->home) &&
	    walk_path(&account, policy->account_home, err) < 0)
		return -1;
	if (path_within(policy->real_home, project) || path_within(policy->home, project) ||
	    (account.real && path_within(account.real, project))) {
		err_set(err,
			"the project cannot be %s: the jail could read and change your whole home",
			policy->project);
		return err_remedy(err,
				  "change to a directory for this work, or name one with -C DIR");
	}
	if (!streq(policy->project, project) || strstr(given, "/.."))
		return walk_path(&walk, given, err) < 0 ? err_prefix(err, "the project") : 0;
	return 0;
}

static int apply(struct policy *policy, const struct policy_request *request, enum layer layer,
		 const char *origin, struct json_object *document, struct err *err)
{
	const struct merge merge = { .policy = policy,
				     .context = policy,
				     .layer = layer,
				     .origin = origin,
				     .base = policy->project,
				     .env = request->env };

	if (layer == LAYER_PROFILE)
		return profile_apply(&merge, document, err);
	return document ? merge_document(&merge, document, err) : 0;
}

/* Reads a file of the user's, unless a jail could have written it. */
static int read_trusted(struct policy *policy, const char *path, struct json_object **document,
			struct err *err)
{
	auto_free char *real = NULL;
	int exists = document_exists(path, err);

	if (exists <= 0)
		return exists;
	real = policy_trusted_path(policy, path, err);
	if (!real)
		return err_prefix(err, "cannot use the config");
	strv_push(&policy->files_read, path);
	return document_read(path, document, err);
}

static bool is_profile_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && (c == name || !strchr("._-+", *c)))
			return false;
	return *name && strlen(name) <= PROFILE_NAME_MAX;
}

/* The user's profile of a name replaces the site's, which replaces sjail's own. */
static int read_profile(struct policy *policy, const struct policy_request *request,
			const char *name, char **path, struct json_object **document,
			struct err *err)
{
	auto_free char *user = path_parent(policy->user_config);
	auto_free char *site =
		path_parent(request->site_file ? request->site_file : SITE_POLICY_PATH);

	*path = xasprintf("%s/profiles/%s.json", user, name);
	if (!request->no_config && read_trusted(policy, *path, document, err) < 0)
		return -1;
	if (*document)
		return 0;
	str_replace(path, xasprintf("%s/profiles/%s.json", site, name));
	if (document_read_site(*path, document, err) < 0)
		return -1;
	if (*document)
		return 0;
	str_replace(path, xasprintf(PKGDATADIR "/profiles/%s.json", name));
	return document_read(*path, document, err);
}

static int load_profile(struct policy *policy, const struct policy_request *request,
			struct err *err)
{
	const char *name = request->profile;
	auto_json struct json_object *document = NULL;
	auto_free char *path = NULL;

	if (!name && request->command)
		name = path_base(request->command);
	if (!name || streq(name, "none"))
		return 0;
	if (is_profile_name(name) && read_profile(policy, request, name, &path, &document, err) < 0)
		return -1;
	if (!document && request->profile) {
		auto_free char *user = path_parent(policy->user_config);

		err_set(err, "there is no profile \"%s\"", name);
		return err_remedy(err,
				  "use the name of a file in " PKGDATADIR "/profiles, " SYSCONFDIR
				  "/sjail/profiles or %s/profiles, without .json",
				  user);
	}
	if (!document)
		return 0;
	policy->agent.name = xstrdup(name);
	policy->agent.section = json_object_get(json_get(document, "agent", json_type_object));
	return apply(policy, request, LAYER_PROFILE, path, document, err);
}

static int load_site(struct policy *policy, const struct policy_request *request, struct err *err)
{
	const char *path = request->site_file ? request->site_file : SITE_POLICY_PATH;
	auto_json struct json_object *document = NULL;

	if (document_read_site(path, &document, err) < 0 ||
	    apply(policy, request, LAYER_SITE, path, document, err) < 0)
		return -1;
	return enforce_read(policy, document, path, ENFORCE_AT_START, err);
}

static int load_user(struct policy *policy, const struct policy_request *request, struct err *err)
{
	struct merge merge = { .context = policy, .layer = LAYER_FLAG };
	auto_json struct json_object *document = NULL;
	auto_free char *named = NULL, *cwd = NULL;
	const char *path = policy->user_config;

	if (request->config) {
		if (request->config[0] != '/' && !(merge.base = cwd = load_cwd(request->env, err)))
			return -1;
		path = named = merge_expand_path(&merge, request->config, err);
		if (!named)
			return err_prefix(err, "--config");
	} else if (request->no_config) {
		return 0;
	}
	if (read_trusted(policy, path, &document, err) < 0)
		return -1;
	if (named && !document)
		return err_set(err, "cannot read %s: there is no such file", path);
	return apply(policy, request, LAYER_USER, path, document, err);
}

static int load_flags(struct policy *policy, const struct policy_request *request, struct err *err)
{
	struct merge merge = {
		.policy = policy, .context = policy, .layer = LAYER_FLAG, .origin = FLAGS_ORIGIN
	};
	auto_free char *cwd = NULL;

	if (!request->flags)
		return 0;
	/* Without a current directory, only a relative path is a fault. */
	merge.base = cwd = load_cwd(request->env, err);
	return merge_object(&merge, request->flags, err);
}

static int load_project(struct policy *policy, const struct policy_request *request,
			struct err *err)
{
	auto_free char *path = path_join(policy->real_project, PROJECT_CONFIG);
	auto_json struct json_object *document = NULL;

	if (document_read_project(path, &document, err) < 0)
		return -1;
	return apply(policy, request, LAYER_PROJECT, path, document, err);
}

/* Every layer that can widen the policy, and then where state is. */
static int load_trusted_layers(struct policy *policy, const struct policy_request *request,
			       struct err *err)
{
	const struct rule *lock;

	if (load_profile(policy, request, err) < 0 || load_site(policy, request, err) < 0 ||
	    load_user(policy, request, err) < 0 || load_flags(policy, request, err) < 0 ||
	    enforce_scalars(policy, ENFORCE_AT_START, err) < 0)
		return -1;
	/* Also where another layer agrees: a user's budget is kept there only if none can move it.
	 */
	lock = policy->enforced ? policy_source(policy->enforced, "state_dir") : NULL;
	if (lock)
		policy_set_source(policy, key_find("state_dir"), LAYER_ENFORCE, lock->origin);
	if (!policy->state_dir)
		policy->state_dir = state_default_dir(policy, request->env);
	return state_locate(policy, err);
}

int policy_load_state(struct policy *policy, const struct policy_request *request, struct err *err)
{
	auto_free char *given = NULL, *project = NULL, *real = NULL, *id = NULL;

	if (load_identity(policy, request->env, err) < 0 ||
	    locate_project(policy, request, &given, err) < 0)
		return -1;
	id = state_project_id(policy->real_project);
	/* No jail ever had a home for its project, so the config in there is not suspect. */
	if (path_within(policy->real_home, policy->real_project)) {
		project = take_ptr(&policy->project);
		real = take_ptr(&policy->real_project);
		policy->project = xstrdup("/nonexistent");
		policy->real_project = xstrdup("/nonexistent");
	}
	if (load_trusted_layers(policy, request, err) < 0)
		return -1;
	if (project) {
		str_replace(&policy->project, take_ptr(&project));
		str_replace(&policy->real_project, take_ptr(&real));
		str_replace(&policy->project_state,
			    xasprintf("%s/projects/%s", policy->state_dir, id));
	}
	return 0;
}

int policy_load(struct policy *policy, const struct policy_request *request, struct err *err)
{
	auto_free char *given = NULL, *first_state = NULL;

	if (load_identity(policy, request->env, err) < 0 ||
	    locate_project(policy, request, &given, err) < 0 ||
	    check_project(policy, given, err) < 0)
		return -1;
	first_state = xstrdup(policy->state_dir);
	if (load_trusted_layers(policy, request, err) < 0 ||
	    state_check_unplanted(policy, request->env, err) < 0 ||
	    (!streq(first_state, policy->state_dir) && check_project(policy, given, err) < 0) ||
	    granted_load(policy, err) < 0 || push_grants_load(policy, err) < 0 ||
	    load_project(policy, request, err) < 0 || resolve_rules(policy, err) < 0 ||
	    containers_apply(policy, err) < 0 || enforce_lists(policy, ENFORCE_AT_START, err) < 0)
		return -1;
	return clients_find(policy, request->env, err);
}
