/*
 * Runs outside the jail. The project's remotes are hostile, so an address that the user did not
 * type is shown and confirmed before any token is fetched. Git and gh run from /, with a fixed
 * PATH.
 */
#include "cli/grant_push.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/grant_more.h"
#include "plan/gitconfig.h"
#include "plan/store.h"
#include "policy/audit.h"
#include "policy/helper_env.h"
#include "policy/hostrule.h"
#include "policy/load.h"
#include "policy/push_grant.h"

#define TOKEN_MAX (16 << 10)
#define HELPER_MS 60000
#define INCLUDES_MAX 64

struct login {
	char *user, *token;
	const char *source;
};

static void login_free(struct login *login)
{
	if (login->token)
		explicit_bzero(login->token, strlen(login->token));
	free(login->token);
	free(login->user);
}

static char *remote_address(const struct policy *policy, const char *name, struct err *err)
{
	auto_free char *own = path_join(policy->real_project, ".git");
	auto_gitconfig struct gitconfig config = { 0 };
	auto_store struct store store = { 0 };
	const char *url = NULL, *push = NULL;
	auto_buf struct buf text = { 0 };
	auto_free char *file = NULL;
	auto_fd int fd = -1;

	store_find_git(&store, policy);
	file = path_join(store.points_back && store.shared ? store.shared : own, "config");
	fd = file_open_nolinks(AT_FDCWD, file, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	if (fd >= 0 && buf_read_all(&text, fd, GITCONFIG_MAX) == 0)
		gitconfig_parse(&config, buf_str(&text));
	for (size_t i = config.n; i-- > 0;) {
		if (!streq(config.v[i].subsection ?: "", name))
			continue;
		if (gitconfig_is(&config.v[i], "remote", "url"))
			url = config.v[i].value;
		if (gitconfig_is(&config.v[i], "remote", "pushurl"))
			push = config.v[i].value;
	}
	if (push || url)
		return xstrdup(push ?: url);
	err_set(err, "%s has no git remote \"%s\"", policy->project, name);
	err_remedy(err, "name the repository: sjail --grant-push https://HOST/OWNER/NAME.git");
	return NULL;
}

static int confirm(const struct cli *cli, const struct git_remote *remote, struct err *err)
{
	auto_buf struct buf answer = { 0 };

	if (cli->json || !isatty(STDIN_FILENO)) {
		err_set(err, "the remote is %s, but a jail may have written that", remote->url);
		return err_remedy(err, "if your token should go there, run: sjail --grant-push %s",
				  remote->ssh ?: remote->url);
	}
	fprintf(stderr,
		"A jail may have written this remote, so check it:\n  %s\n"
		"Send %s%s for %s there, and let this project's jails push? [y/N] ",
		remote->url, remote->user ? "the token of " : "your token", remote->user ?: "",
		remote->host);
	(void)buf_read_some(&answer, STDIN_FILENO);
	if (!strcasecmp(buf_str(&answer), "y\n") || !strcasecmp(buf_str(&answer), "yes\n"))
		return 0;
	return err_set(err, "nothing was granted");
}

static int check_path(const struct policy *policy, const char *path, struct err *err)
{
	auto_free char *real = policy_trusted_path(policy, path, err);

	return real || err->errnum == ENOENT ? 0 : -1;
}

/* @command is a line for a shell. */
static int check_paths_in(const struct policy *policy, const char *command, struct err *err)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, command, " \t\n!=;&|<>()'\"`");
	strv_each(word, &words) {
		const char *slash = strchr(*word, '/');
		bool in_home = text_matches(
			*word, (const char *[]){ "~/*", "$HOME/*", "${HOME}/*", NULL });
		auto_free char *path = xasprintf("%s%s", in_home ? policy->home : "", slash ?: "");

		if ((in_home || slash == *word) && check_path(policy, path, err) < 0)
			return -1;
	}
	return 0;
}

/* Git obeys what the user's config includes, and runs the helpers that any of it names. */
static int check_git_config(const struct policy *policy, struct err *err)
{
	auto_strv struct strv files = { 0 };

	strv_take(&files, path_join(policy->home, ".gitconfig"));
	strv_take(&files, path_join(policy->home, ".config/git/config"));
	for (size_t i = 0; i < files.n; i++) {
		auto_gitconfig struct gitconfig config = { 0 };
		auto_buf struct buf text = { 0 };

		if (i == INCLUDES_MAX)
			return err_set(err, "its config includes over %d files", INCLUDES_MAX);
		if (check_path(policy, files.v[i], err) < 0)
			return -1;
		if (file_read(AT_FDCWD, files.v[i], &text, GITCONFIG_MAX) < 0 && errno != ENOENT)
			return err_errno(err, "cannot read %s", files.v[i]);
		gitconfig_parse(&config, buf_str(&text));
		for (size_t j = 0; j < config.n; j++) {
			const struct git_setting *setting = &config.v[j];
			char *included = gitconfig_included(setting, files.v[i], policy->home);

			if (included)
				strv_take(&files, included);
			if (included && setting->value[0] == '~' && setting->value[1] != '/')
				return err_set(err, "cannot tell where %s is", setting->value);
			if ((gitconfig_is(setting, "credential", "helper") ||
			     gitconfig_is(setting, "core", "askpass")) &&
			    check_paths_in(policy, setting->value, err) < 0)
				return -1;
		}
	}
	return 0;
}

static bool is_trusted(const struct policy *policy, const char *dir, const char *name)
{
	auto_free char *path = path_join(dir, name);

	return check_path(policy, path, &(struct err){ 0 }) == 0;
}

/* Runs the first argv[0] on the user's PATH that no jail could write. Failure gives no lines. */
static void ask_program(const struct policy *policy, char *const *outside, const char *const *argv,
			const char *input, struct strv *lines)
{
	auto_fd int fd = fd_from_memory("question", input, strlen(input));
	const char *bus = env_get(outside, "DBUS_SESSION_BUS_ADDRESS");
	auto_strv struct strv dirs = { 0 }, env = { 0 };
	auto_buf struct buf out = { 0 };
	struct err ignored;

	helper_env_make(&env, policy, outside);
	env_set(&env, "GIT_TERMINAL_PROMPT", "0");
	if (bus)
		env_set(&env, "DBUS_SESSION_BUS_ADDRESS", bus);
	strv_split(&dirs, env_get(outside, "PATH") ?: "", ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, argv[0]);
		const struct spawn spawn = { .path = path,
					     .argv = (char *const *)argv,
					     .env = strv_array(&env),
					     .fds = &fd,
					     .fd_count = 1 };

		if (access(path, X_OK) < 0 || !is_trusted(policy, *dir, argv[0]))
			continue;
		if (spawn_capture(&spawn, &out, TOKEN_MAX, HELPER_MS, &ignored) == 0)
			strv_split(lines, buf_str(&out), "\n");
		return;
	}
}

static void ask_helpers(const struct cli *cli, const struct policy *policy,
			const struct git_remote *remote, struct login *login)
{
	const char *const git[] = { "git", "credential", "fill", NULL };
	const char *const gh[] = { "gh", "auth", "token", "--hostname", remote->host, NULL };
	auto_free char *question = xasprintf("url=%s\n%s%s\n", remote->url,
					     remote->user ? "username=" : "", remote->user ?: "");
	auto_strv struct strv answer = { 0 }, token = { 0 };
	struct err why = { 0 };

	if (check_git_config(policy, &why) == 0)
		ask_program(policy, cli->request.env, git, question, &answer);
	else
		err_report(STDERR_FILENO, "sjail: warning: git is not asked for a token", &why);
	if (env_get(answer.v, "password") && env_get(answer.v, "username")) {
		str_replace(&login->user, xstrdup(env_get(answer.v, "username")));
		login->token = xstrdup(env_get(answer.v, "password"));
		login->source = "git's credential helper";
		return;
	}
	if (is_trusted(policy, policy->home, ".config/gh"))
		ask_program(policy, cli->request.env, gh, "", &token);
	login->token = token.n == 1 ? xstrdup(token.v[0]) : NULL;
	login->source = "gh auth token";
}

static int find_login(const struct cli *cli, const struct policy *policy,
		      const struct git_remote *remote, struct login *login, struct err *err)
{
	const char *variable = json_get_str(cli->extra, "token-env");

	if (variable) {
		login->token = xstrdup(env_get(cli->request.env, variable));
		login->source = variable;
	} else {
		ask_helpers(cli, policy, remote, login);
	}
	if (!variable && !login->token && isatty(STDIN_FILENO)) {
		auto_free char *prompt = xasprintf("Token for %s (not shown): ", remote->url);

		login->token = xstrdup(getpass(prompt));
		login->source = "the prompt";
	}
	if (!login->token || !*login->token) {
		err_set(err, "found no token for %s", remote->url);
		return err_remedy(err,
				  "type one in a terminal, or export it and add --token-env NAME");
	}
	if (strlen(login->token) > TOKEN_MAX || text_has_control(login->token) || !*login->user ||
	    text_has_control(login->user) || strchr(login->user, ':'))
		return err_set(err, "what %s gave is not a user and a token of one line",
			       login->source);
	return 0;
}

/* Makes @policy what the next jail's would be, so that the site's rules refuse it now. */
static int check_allowed(struct policy *policy, const struct git_remote *remote, const char *user,
			 struct err *err)
{
	auto_free char *host = xasprintf("%s:%u", remote->host, remote->port);
	const struct rule *deny = hostrule_find_cover(&policy->net.deny, host);

	if (deny)
		return err_set(err, "%s is denied by the rule %s (%s)", host, deny->value,
			       deny->origin);
	if (policy->net.mode == NET_NONE || policy->net.mode == NET_HOST) {
		err_set(err, "this project's jails have no proxy to hold a token");
		return err_remedy(err, "set network.mode to proxy or cluster");
	}
	return push_grant_apply(policy, remote, user, err) < 0 ? -1 : policy_seal(policy, err);
}

static int record(const struct policy *policy, const char *event, const char *url, struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_str(fields, "kind", "push");
	json_add_text(fields, "rule", url);
	return audit_write(policy, event, fields, err);
}

static int report(const struct cli *cli, const struct policy *policy, const char *key,
		  const char *url, struct err *err)
{
	auto_json struct json_object *object = json_object_new_object();

	json_add_int(object, "version", PUSH_GRANT_VERSION);
	json_add_text(object, "project", policy->project);
	json_add_str(object, "kind", "push");
	json_add_text(object, key, url);
	return cli->json ? cli_print_json(object, err) : 0;
}

static int grant(const struct cli *cli, struct err *err)
{
	__attribute__((cleanup(login_free))) struct login login = { 0 };
	auto_git_remote struct git_remote remote = { 0 };
	const char *name = cli->argument ?: "origin";
	auto_policy struct policy policy = { 0 };
	bool typed = strchr(name, ':');
	auto_free char *address = NULL;

	if (prctl(PR_SET_DUMPABLE, 0) < 0)
		return err_errno(err, "cannot protect the token");
	if (policy_load(&policy, &cli->request, err) < 0)
		return -1;
	address = typed ? xstrdup(name) : remote_address(&policy, name, err);
	if (!address || git_remote_parse(&remote, address, err) < 0)
		return -1;
	login.user = xstrdup(remote.user ?: policy.user);
	if (check_allowed(&policy, &remote, login.user, err) < 0 ||
	    (!typed && confirm(cli, &remote, err) < 0) ||
	    find_login(cli, &policy, &remote, &login, err) < 0 ||
	    store_remember(&policy, err) < 0 || record(&policy, "grant", remote.url, err) < 0 ||
	    push_grant_store(&policy, &remote, login.user, login.token, err) < 0)
		return -1;
	fprintf(stderr,
		"sjail: new jails of this project can fetch from and push to %s\n"
		"  the token, from %s, is saved in sjail's state, which no jail sees\n"
		"  to take this back: sjail --revoke %s\n",
		remote.url, login.source, remote.url);
	return report(cli, &policy, "granted", remote.url, err);
}

int grant_push_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, grant, err);
}

int revoke_push(const struct cli *cli, struct err *err)
{
	auto_git_remote struct git_remote remote = { 0 };
	auto_policy struct policy policy = { 0 };

	/* HOST:PORT would pass for an ssh address. */
	if ((!strstr(cli->argument, "://") && !strchr(cli->argument, '@')) ||
	    git_remote_parse(&remote, cli->argument, err) < 0)
		return 0;
	if (policy_load_state(&policy, &cli->request, err) < 0 ||
	    push_grant_remove(&policy, &remote, err) < 0 ||
	    record(&policy, "revoke", remote.url, err) < 0)
		return -1;
	fprintf(stderr, "sjail: the token for %s is deleted, for running jails too\n", remote.url);
	return report(cli, &policy, "revoked", remote.url, err) < 0 ? -1 : 1;
}
