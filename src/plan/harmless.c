/*
 * Runs outside the jail, on files that the jail wrote. It accepts only the plain forms that git
 * itself writes, so that no difference between git's parser and this one can hide a setting.
 */
#include "plan/harmless.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host_path.h"
#include "plan/store.h"

#define TEXT_MAX 65536
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

/* clang-format off */
/* Settings whose value is never a program, nor a place that holds one. */
static const char *const plain_settings[] = {
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
	"core.ignorecase", "core.symlinks", "core.precomposeunicode", "core.autocrlf", "core.eol",
	"core.sharedrepository", "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse",
	"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
	"user.name", "user.email", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default",
	"push.autosetupremote", "commit.gpgsign", "gc.auto", "receive.denynonfastforwards",
	"remote.fetch", "remote.tagopt", "remote.promisor", "remote.partialclonefilter",
	"branch.merge", "branch.rebase", "branch.vscode-merge-base", "submodule.active",
	"lfs.repositoryformatversion", NULL,
};
/* clang-format on */

struct config {
	const struct policy *policy;
	const struct plan *plan;
	const char *dir, *text;
};

bool harmless_in_reach(const struct plan *plan, const char *path)
{
	const struct plan_mount *tree = plan_mount_at(plan, path);

	return plan_shows_host(tree) && (tree->flags & MOUNT_WRITABLE);
}

/* A link in /proc leads elsewhere for each process. */
static bool is_fixed_link(const struct path_link *link, const void *policy)
{
	return !policy_jail_writes(policy, link->path) && !path_within(link->path, "/proc");
}

static bool is_beyond_jail(const struct policy *policy, const char *path)
{
	auto_link_walk struct link_walk walk = { .may_follow = is_fixed_link, .context = policy };

	if (link_walk(&walk, path) < 0 || policy_jail_writes(policy, walk.real))
		return false;
	strv_each(left, &walk.left)
		if (policy_jail_writes(policy, *left))
			return false;
	return true;
}

/* Git also tries the name with a suffix. */
static bool is_plain_path(const struct policy *policy, const char *path)
{
	auto_free char *clean = path_clean(path);
	auto_free char *suffixed = xasprintf("%s.git", clean);

	return is_beyond_jail(policy, path) && is_beyond_jail(policy, suffixed);
}

/* Any host may be this one, or share its files. @login starts with [USER@]HOST. */
static bool is_plain_ssh(const struct policy *policy, const char *login, const char *path)
{
	size_t name = strspn(login, WORD "._");
	auto_free char *user = login[name] == '@' ? xstrndup(login, name) : xstrdup(policy->user);
	auto_free char *home = xasprintf("~%s/", policy->user);
	auto_free char *full = NULL;

	if (!path || strpbrk(login, "%[") || strstr(path, ".."))
		return false;
	path += starts_with(path, "/~");
	if (starts_with(path, home))
		path += strlen(home) - 1;
	else if (path[0] == '/')
		return is_plain_path(policy, path);
	else if (!streq(user, policy->user))
		return true;
	else if (starts_with(path, "~/"))
		path++;
	else if (path[0] == '~')
		return false;
	full = xasprintf("%s/%s", policy->real_home, path);
	return is_plain_path(policy, full);
}

/* A push to a repository that the jail wrote runs that repository's hooks. */
static bool is_plain_url(const struct policy *policy, const char *url)
{
	static const char *const remote[] = { "https://*", "http://*", "git://*", NULL };
	size_t host = strspn(url, WORD "._@");

	if (url[0] == '/')
		return is_plain_path(policy, url) && access(url, F_OK) == 0;
	if (starts_with(url, "ssh://")) {
		url += strlen("ssh://");
		return is_plain_ssh(policy, url, strchr(url, '/'));
	}
	return text_matches(url, remote) ||
	       (host && url[host] == ':' && url[host + 1] != ':' && !strstr(url, "://") &&
		is_plain_ssh(policy, url, url + host + 1));
}

static bool is_plain_setting(const struct config *config, const char *name, const char *value)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *text = NULL;

	if (streq(name, "remote.url") || streq(name, "submodule.url"))
		return is_plain_url(config->policy, value);
	/* Git takes a name that is no remote's for a path, and no remote's starts with a slash. */
	if (streq(name, "branch.remote")) {
		text = xasprintf("\n[remote \"%s\"]\n\turl = ", value);
		return streq(value, ".") || (strspn(value, WORD "_") && strstr(config->text, text));
	}
	/* A checkout writes there. */
	if (streq(name, "core.worktree")) {
		text = path_join(config->dir, value);
		return resolve_path(text, &found) == 0 && !found.link_count &&
		       harmless_in_reach(config->plan, found.real);
	}
	return text_matches(name, plain_settings);
}

/* The name in `[name]` or `[name "text"]`, or NULL. */
static char *parse_section(const char *line)
{
	size_t len = strspn(line + 1, WORD);
	const char *rest = line + 1 + len;

	if (starts_with(rest, " \"") && strchr(rest + 2, '"'))
		rest = strchr(rest + 2, '"') + 1;
	return streq(rest, "]") ? xstrndup(line + 1, len) : NULL;
}

static bool is_plain_line(const struct config *config, const char *section, const char *line)
{
	const char *key = line + strspn(line, " \t");
	size_t len = strspn(key, WORD);
	auto_free char *name = xasprintf("%s.%.*s", section, (int)len, key);
	const char *value = starts_with(key + len, " = ") ? key + len + 3 : NULL;

	for (char *c = name; *c; c++)
		if (*c >= 'A' && *c <= 'Z')
			*c += 'a' - 'A';
	return value && !strpbrk(value, "\"#;\t") && value[0] != ' ' && !ends_with(value, " ") &&
	       is_plain_setting(config, name, value);
}

static bool is_plain_config(const struct config *config)
{
	auto_strv struct strv lines = { 0 };
	auto_free char *section = NULL;

	if (strpbrk(config->text, "\\\r"))
		return false;
	strv_split(&lines, config->text, "\n");
	strv_each(line, &lines) {
		if (**line == '[')
			str_replace(&section, parse_section(*line));
		if (!section || (**line != '[' && !is_plain_line(config, section, *line)))
			return false;
	}
	return true;
}

static bool has_listed_config(const char *gitdir, const struct strv *listed)
{
	auto_free char *joined = path_join(gitdir, "config");
	auto_free char *config = path_clean(joined);

	return strv_has(listed, config);
}

/* Is @dir the record of a worktree, in a repository whose config is judged? */
static bool is_worktree_record(const char *dir, const struct strv *listed)
{
	auto_free char *parent = path_parent(dir);
	auto_free char *gitdir = path_parent(parent);

	return ends_with(parent, "/worktrees") && has_listed_config(gitdir, listed);
}

/* A pointer may lead to a git directory whose own files are judged: none beyond the jail. */
static bool leads_to_listed(const struct policy *policy, const struct plan *plan, const char *text,
			    const char *dir, const struct strv *listed)
{
	auto_free char *target = store_parse_pointer(text, "gitdir: ", dir);
	auto_resolved struct resolved found = { 0 };
	auto_free char *common = NULL;

	if (!target || resolve_path(target, &found) < 0 || !harmless_in_reach(plan, found.real))
		return false;
	for (size_t i = 0; i < found.link_count; i++)
		if (!is_fixed_link(&found.links[i], policy))
			return false;
	common = path_join(found.real, "commondir");
	if (access(common, F_OK) == 0)
		return is_worktree_record(found.real, listed);
	return has_listed_config(found.real, listed);
}

static bool holds_only_samples(const char *path)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	bool plain = true;

	if (!dir)
		return false;
	(void)take_fd(&fd);
	for (int n = 0; plain && (entry = readdir(dir)); n++)
		plain = n < RESOLVE_ENTRIES_MAX &&
			(streq(entry->d_name, ".") || streq(entry->d_name, "..") ||
			 (ends_with(path, "/hooks") && ends_with(entry->d_name, ".sample")));
	closedir(dir);
	return plain;
}

bool harmless_file(const struct policy *policy, const struct plan *plan, const char *path,
		   const struct strv *listed)
{
	auto_free char *dir = path_parent(path);
	const char *name = path_base(path);
	auto_buf struct buf text = { 0 };
	auto_free char *store = NULL;
	struct stat st;

	/* That file can only tighten the policy. */
	if (streq(name, ".sjail.json"))
		return true;
	if (resolve_exact(path, &st) < 0)
		return false;
	/* What counts within these is listed by itself. */
	if (S_ISDIR(st.st_mode))
		return streq(name, ".git") || is_worktree_record(path, listed) ||
		       (streq(name, "config") && has_listed_config(dir, listed)) ||
		       holds_only_samples(path);
	if (resolve_read(path, &text, TEXT_MAX) < 0 || strlen(buf_str(&text)) != text.len)
		return false;
	if (streq(name, "config") || streq(name, "config.worktree"))
		return is_plain_config(&(struct config){ policy, plan, dir, buf_str(&text) });
	if (streq(name, "commondir"))
		return is_worktree_record(dir, listed) &&
		       (streq(buf_str(&text), "../..\n") || !text.len);
	if (streq(name, ".git"))
		return !text.len || leads_to_listed(policy, plan, buf_str(&text), dir, listed);
	if (!ends_with(path, "/.jj/repo/store/git_target"))
		return false;
	str_replace(&dir, path_parent(dir));
	store = store_git_of_jj(dir);
	return store || !text.len;
}
