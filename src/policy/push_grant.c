/* Runs outside the jail. It trusts the state directory, and no address. */
#include "policy/push_grant.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/credential.h"
#include "policy/keys.h"
#include "policy/state.h"

#define PUSH_DIR "grants/push"
#define FILE_BYTES_MAX (64 << 10)
#define ADDRESS_MAX 512
#define HTTPS_PORT 443
#define REWRITES "GIT_CONFIG_PARAMETERS"

#define USER "(([A-Za-z0-9._-]+)@)?"
#define HOST "([A-Za-z0-9][A-Za-z0-9.-]*)"
#define WORD "[A-Za-z0-9_~.-]+"
#define REPOSITORY "(" WORD "(/" WORD ")*)/?$"

/* Each has the same groups. The first is HTTPS. */
static const char *const forms[] = {
	"^https://" USER HOST "(:([0-9]{1,5}))?/" REPOSITORY,
	"^ssh://" USER HOST "(:([0-9]{1,5}))?/" REPOSITORY,
	"^" USER HOST "(:())/?" REPOSITORY,
};
enum {
	GROUP_USER = 2,
	GROUP_HOST,
	GROUP_PORT = 5,
	GROUP_PATH,
	GROUP_COUNT
};

/* Without ".git", a path may be a whole group of repositories, so only git's own requests count. */
static const char *const endings[] = { ".git", "/info/refs", "/git-upload-pack",
				       "/git-receive-pack" };

void git_remote_free(struct git_remote *remote)
{
	free(remote->host);
	free(remote->path);
	free(remote->url);
	free(remote->user);
	free(remote->ssh);
}

static bool match(const char *form, const char *text, regmatch_t *groups)
{
	regex_t regex;
	bool found;

	if (regcomp(&regex, form, REG_EXTENDED) != 0)
		return false;
	found = regexec(&regex, text, GROUP_COUNT, groups, 0) == 0;
	regfree(&regex);
	return found;
}

static char *group(const char *text, regmatch_t where)
{
	return where.rm_eo > where.rm_so ?
		       xstrndup(text + where.rm_so, (size_t)(where.rm_eo - where.rm_so)) :
		       NULL;
}

int git_remote_parse(struct git_remote *remote, const char *text, struct err *err)
{
	size_t form = strlen(text) > ADDRESS_MAX || strstr(text, "..") ? ARRAY_LEN(forms) : 0;
	auto_free char *path = NULL, *port = NULL, *name = NULL;
	regmatch_t groups[GROUP_COUNT];
	struct hostrule rule;

	while (form < ARRAY_LEN(forms) && !match(forms[form], text, groups))
		form++;
	/* The text is not repeated, since it may hold a password. */
	if (form == ARRAY_LEN(forms)) {
		err_set(err, "that is not the plain https or ssh address of a repository");
		return err_remedy(err, "write it as https://HOST/OWNER/NAME.git, with no password");
	}
	name = group(text, groups[GROUP_HOST]);
	port = form == 0 ? group(text, groups[GROUP_PORT]) : NULL;
	str_replace(&name, xasprintf("%s:%s", name, port ?: "443"));
	if (hostrule_parse(&rule, name, err) < 0)
		return -1;
	path = group(text, groups[GROUP_PATH]);
	if (ends_with(path, ".git"))
		path[strlen(path) - strlen(".git")] = '\0';
	if (!*path || ends_with(path, "/"))
		return err_set(err, "%s names no repository", text);
	remote->host = xstrdup(rule.host.name);
	remote->port = rule.port_low;
	remote->path = xasprintf("/%s", path);
	remote->url = remote->port == HTTPS_PORT ?
			      xasprintf("https://%s/%s.git", remote->host, path) :
			      xasprintf("https://%s:%u/%s.git", remote->host, remote->port, path);
	remote->user = form == 0 ? group(text, groups[GROUP_USER]) : NULL;
	remote->ssh = form == 0 ? NULL : xstrdup(text);
	return 0;
}

static char *file_of(const struct policy *policy, const struct git_remote *remote)
{
	auto_free char *id = state_project_id(remote->url);

	return xasprintf("%s/" PUSH_DIR "/%s.json", policy->project_state, id);
}

/* Every git reads this variable, in which `git -c` hands settings to its children. */
static void rewrite(struct policy *policy, const char *from, const char *to, const char *origin)
{
	auto_free char *setting = xasprintf("'url.%s.insteadof=%s'", to, from);

	for (size_t i = 0; i < policy->env.set.n; i++) {
		char **value = &policy->env.set.v[i].value;

		if (starts_with(*value, REWRITES "=")) {
			str_replace(value, xasprintf("%s %s", *value, setting));
			return;
		}
	}
	str_replace(&setting, xasprintf(REWRITES "=%s", setting));
	rules_add(&policy->env.set, setting, LAYER_GRANT, origin);
}

int push_grant_apply(struct policy *policy, const struct git_remote *remote, const char *user,
		     struct err *err)
{
	auto_free char *origin = xasprintf("sjail --grant-push, until --revoke %s", remote->url);
	auto_free char *usual = xasprintf("git@%s:%s.git", remote->host, remote->path + 1);
	auto_free char *rule = xasprintf("%s:%u %s %s.git", remote->host, remote->port,
					 remote->path, remote->path);
	auto_free char *file = file_of(policy, remote);

	if (hostrule_check_allow(rule, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
		auto_free char *path = xasprintf("%s%s", remote->path, endings[i]);
		struct json_object *entry = json_object_new_object();

		json_object_array_add(policy->credentials, entry);
		json_add_str(entry, "name", remote->url);
		json_add_str(entry, "host", remote->host);
		json_add_int(entry, "port", remote->port);
		json_add_str(entry, "path", path);
		json_add_str(entry, "scheme", "Basic");
		json_add_str(entry, "user", user);
		json_add_str(entry, "file", file);
		json_add_str(entry, "field", "token");
		json_add_bool(entry, "jobs", true);
		if (credential_check(entry, err) < 0)
			return -1;
	}
	if (json_object_array_length(policy->credentials) > CREDENTIALS_MAX)
		return err_set(err,
			       "this project would have over %d credentials; a repository is %zu",
			       CREDENTIALS_MAX, ARRAY_LEN(endings));
	policy_set_source(policy, key_find("credentials"), LAYER_GRANT, origin);
	rules_add(&policy->net.allow, rule, LAYER_GRANT, origin);
	rewrite(policy, usual, remote->url, origin);
	if (remote->ssh && !streq(remote->ssh, usual))
		rewrite(policy, remote->ssh, remote->url, origin);
	return 0;
}

static int load_one(struct policy *policy, const char *file, struct err *err)
{
	auto_git_remote struct git_remote remote = { 0 };
	auto_json struct json_object *object = NULL;
	auto_buf struct buf text = { 0 };
	const char *address, *user;

	if (file_read(AT_FDCWD, file, &text, FILE_BYTES_MAX) < 0)
		return errno == ENOENT ? 0 : err_set(err, "%s", strerror(errno));
	object = json_parse(buf_str(&text), text.len, err);
	address = json_get_str(object, "remote");
	user = json_get_str(object, "user");
	if (json_get_int(object, "version", 0) != PUSH_GRANT_VERSION || !address || !user ||
	    git_remote_parse(&remote, address, err) < 0)
		return err_set(err, "it is damaged, or a newer sjail's");
	return push_grant_apply(policy, &remote, user, err);
}

int push_grants_load(struct policy *policy, struct err *err)
{
	auto_free char *path = path_join(policy->project_state, PUSH_DIR);
	DIR *dir = opendir(path);
	int result = 0;

	if (!dir)
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES ?
			       0 :
			       err_errno(err, "cannot read the grants in %s", path);
	for (const struct dirent *entry; result == 0 && (entry = readdir(dir));) {
		auto_free char *file = path_join(path, entry->d_name);

		if (!ends_with(file, ".json") || load_one(policy, file, err) == 0)
			continue;
		err_prefix(err, "cannot use the grant %s", file);
		result = err_remedy(err, "remove that file");
	}
	closedir(dir);
	return result;
}

int push_grant_store(const struct policy *policy, const struct git_remote *remote, const char *user,
		     const char *token, struct err *err)
{
	auto_json struct json_object *object = json_object_new_object();
	auto_free char *dir = policy_state_subdir(policy, PUSH_DIR, err);
	auto_free char *file = file_of(policy, remote);
	const char *text;

	if (!dir)
		return -1;
	json_add_int(object, "version", PUSH_GRANT_VERSION);
	json_add_str(object, "remote", remote->ssh ?: remote->url);
	json_add_str(object, "user", user);
	json_add_str(object, "token", token);
	text = json_text(object);
	if (file_replace(AT_FDCWD, file, text, strlen(text), 0600) < 0)
		return err_errno(err, "cannot write %s", file);
	return 0;
}

int push_grant_remove(const struct policy *policy, const struct git_remote *remote, struct err *err)
{
	auto_free char *file = file_of(policy, remote);

	if (unlink(file) == 0)
		return 0;
	if (errno == ENOENT)
		return err_set(err, "pushing to %s was not granted for this project", remote->url);
	return err_errno(err, "cannot remove %s", file);
}
