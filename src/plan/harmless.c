/*
 * Runs outside the jail, on files that the jail wrote. In a new config it accepts only the plain
 * forms that git itself writes, so that no difference between git's parser and ours can hide a
 * setting.
 */
#include "plan/harmless.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/git_project_files.h"
#include "plan/gitconfig.h"
#include "plan/host_path.h"
#include "plan/store.h"

#define TEXT_MAX 65536
#define VALUE_MAX 4096
#define SHORT_LINE_MAX 500 /* with every byte escaped, still under 1024 */
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

/* clang-format off */
/* Settings whose value is never a program, nor a place that holds one. */
static const char *const plain_settings[] = {
	"core.autocrlf", "core.eol", "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse",
	"user.name", "user.email", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default",
	"push.autosetupremote", "fetch.prune", "gc.auto",
	"branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.vscode-merge-base",
	"submodule.active", "submodule.*.active", "submodule.*.branch",
	"lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify", NULL,
};

/* So are these, but they say what a repository is: only a new one may have the jail's. */
static const char *const founding_settings[] = {
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
	"core.ignorecase", "core.symlinks", "core.precomposeunicode", "core.sharedrepository",
	"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
	"commit.gpgsign", "receive.denynonfastforwards", NULL,
};

/* As NAME=VALUE. Git makes these changes by itself, for sparse and partial checkouts. */
static const char *const upgrades[] = {
	"core.repositoryformatversion=1", "extensions.worktreeconfig=true", NULL,
};

static const char *const update_modes[] = { "checkout", "rebase", "merge", "none", NULL };
static const char *const urls[] = { "remote.*.url", "remote.*.pushurl", "submodule.*.url", NULL };
static const char *const remote_options[] = {
	"remote.*.fetch", "remote.*.tagopt", "remote.*.prune", "remote.*.promisor",
	"remote.*.partialclonefilter", NULL,
};
static const char *const remote_names[] = {
	"branch.*.remote", "branch.*.pushremote", "remote.pushdefault", NULL,
};
/* clang-format on */

struct judge {
	const struct policy *policy;
	/* Whether a jail could choose what is at a path. */
	bool (*jail_has)(const struct policy *policy, const char *path);
	struct json_object *settings; /* the config that a setting is to be part of */
};

bool harmless_in_reach(const struct plan *plan, const char *path)
{
	const struct plan_mount *tree = plan_mount_at(plan, path);

	return plan_shows_host(tree) && (tree->flags & MOUNT_WRITABLE);
}

/* A link in /proc leads elsewhere for each process. */
static bool is_fixed_link(const struct path_link *link, const void *context)
{
	const struct judge *judge = context;

	return !judge->jail_has(judge->policy, link->path) && !path_within(link->path, "/proc");
}

static bool is_beyond_jail(const struct judge *judge, const char *path)
{
	auto_link_walk struct link_walk walk = { .may_follow = is_fixed_link, .context = judge };

	if (link_walk(&walk, path) < 0 || judge->jail_has(judge->policy, walk.real))
		return false;
	strv_each(left, &walk.left)
		if (judge->jail_has(judge->policy, *left))
			return false;
	return true;
}

/* Git also tries the name with a suffix. */
static bool is_plain_path(const struct judge *judge, const char *path)
{
	auto_free char *clean = path_clean(path);
	auto_free char *suffixed = xasprintf("%s.git", clean);

	return is_beyond_jail(judge, path) && is_beyond_jail(judge, suffixed);
}

/*
 * Are the @length bytes at @text just [USER@]HOST[:PORT]? Ssh puts them into the user's
 * ProxyCommand, and git into what it asks a credential helper.
 */
static bool is_plain_login(const char *text, size_t length)
{
	const char *sign = memchr(text, '@', length), *host = sign ? sign + 1 : text;
	size_t name = strspn(host, WORD "._"), rest = length - (size_t)(host - text);

	if (text[0] == '-' || (sign && text + strspn(text, WORD "._:+~") != sign))
		return false;
	return name && host[0] != '-' &&
	       (name == rest ||
		(host[name] == ':' && name + 1 + strspn(host + name + 1, "0123456789") == rest));
}

/* Git decodes %0a and its like, and an insteadOf can turn the URL into a path. */
static bool is_plain_web(const char *login)
{
	static const char *const odd[] = { "*%[01]*", "*%2[eE]*", "*/..*", NULL };

	return is_plain_login(login, strcspn(login, "/")) && !text_matches(login, odd);
}

/* Any host may be this one, or share its files. @login starts with [USER@]HOST. */
static bool is_plain_ssh(const struct judge *judge, const char *login, const char *path)
{
	size_t name = strspn(login, WORD "._");
	auto_free char *user =
		login[name] == '@' ? xstrndup(login, name) : xstrdup(judge->policy->user);
	auto_free char *home = xasprintf("~%s/", judge->policy->user);
	auto_free char *full = NULL;

	if (!path || strpbrk(login, "%[") || strstr(path, ".."))
		return false;
	path += starts_with(path, "/~");
	if (starts_with(path, home))
		path += strlen(home) - 1;
	else if (path[0] == '/')
		return is_plain_path(judge, path);
	else if (!streq(user, judge->policy->user))
		return true;
	else if (starts_with(path, "~/"))
		path++;
	else if (path[0] == '~')
		return false;
	full = xasprintf("%s/%s", judge->policy->real_home, path);
	return is_plain_path(judge, full);
}

/* A push to a repository that the jail wrote runs that repository's hooks. */
static bool is_plain_url(const struct judge *judge, const char *url)
{
	static const char *const remote[] = { "https://*", "http://*", "git://*", NULL };
	size_t host = strspn(url, WORD "._@");

	if (text_has_control(url))
		return false;
	if (starts_with(url, "file:///") && !strchr(url, '%'))
		url += strlen("file://");
	if (url[0] == '/')
		return is_plain_path(judge, url) && access(url, F_OK) == 0;
	if (starts_with(url, "ssh://")) {
		url += strlen("ssh://");
		return is_plain_login(url, strcspn(url, "/")) &&
		       is_plain_ssh(judge, url, strchr(url, '/'));
	}
	if (text_matches(url, remote))
		return is_plain_web(strstr(url, "://") + strlen("://"));
	return url[host] == ':' && url[host + 1] != ':' && !strstr(url, "://") &&
	       is_plain_login(url, host) && is_plain_ssh(judge, url, url + host + 1);
}

/* The NAME in remote.NAME.KEY. */
static char *remote_of(const char *setting)
{
	const char *name = setting + strlen("remote.");

	return xstrndup(name, (size_t)(strrchr(setting, '.') - name));
}

/* `git fetch --all` makes a remote's name a word of a command, where it must not be an option. */
static bool is_plain_remote(const char *name)
{
	return name[0] && !strchr("-./", name[0]) && !name[strspn(name, WORD "._/")];
}

/* Git takes a name that is no remote's for a path. */
static bool has_remote(struct json_object *settings, const char *name)
{
	auto_free char *url = xasprintf("remote.%s.url", name);

	return is_plain_remote(name) && json_get(settings, url, json_type_array);
}

static bool is_plain_setting(const struct judge *judge, const char *name, const char *value)
{
	auto_free char *remote = NULL;

	/* Tools put these into commands too. */
	if (value[0] == '-' || strstr(name, ".-"))
		return false;
	/* When git before 2.40.1 renames or removes a section, it splits a long line into two. */
	if (strlen(name) + strlen(value) > SHORT_LINE_MAX &&
	    (strchr(name, '[') || strchr(value, '[')))
		return false;
	if (text_matches(name, urls)) {
		remote = starts_with(name, "remote.") ? remote_of(name) : NULL;
		return (!remote || is_plain_remote(remote)) && is_plain_url(judge, value);
	}
	if (text_matches(name, remote_names))
		return streq(value, ".") || has_remote(judge->settings, value);
	if (text_matches(name, remote_options)) {
		remote = remote_of(name);
		return has_remote(judge->settings, remote);
	}
	if (starts_with(name, "submodule.") && ends_with(name, ".update"))
		return text_matches(value, update_modes);
	return text_matches(name, plain_settings);
}

/* Does a setting other than its URL still speak of @remote? */
static bool is_in_use(struct json_object *settings, const char *remote)
{
	json_object_object_foreach(settings, name, values) {
		auto_free char *of = text_matches(name, remote_options) ? remote_of(name) : NULL;

		if (of && streq(of, remote))
			return true;
		for (size_t i = 0; i < json_object_array_length(values); i++)
			if (text_matches(name, remote_names) &&
			    streq(json_as_str(json_object_array_get_idx(values, i)), remote))
				return true;
	}
	return false;
}

/*
 * Without its URL, the user's `git push origin` would go to a directory of that name, and run the
 * hooks that the jail put there. So a remote goes only if a jail added it, and never
 * origin, which the user will have come to rely on.
 */
static bool may_remove(const struct harmless_change *change, const char *name)
{
	auto_free char *remote = NULL;
	auto_free char *url = NULL;
	bool jails_own;

	if (!starts_with(name, "remote.") ||
	    (!text_matches(name, urls) && !text_matches(name, remote_options)))
		return text_matches(name, urls) || text_matches(name, remote_names) ||
		       text_matches(name, plain_settings) ||
		       (starts_with(name, "submodule.") && ends_with(name, ".update"));
	remote = remote_of(name);
	url = xasprintf("remote.%s.url", remote);
	jails_own = json_get_bool(change->added, url) && !streq(remote, "origin");
	if (streq(name, url))
		return jails_own && !is_in_use(change->real, remote);
	return jails_own || has_remote(change->wanted, remote);
}

static bool has_users_remote(const struct harmless_change *change)
{
	json_object_object_foreach(change->real, name, values)
		if (values && starts_with(name, "remote.") && ends_with(name, ".url") &&
		    !json_get_bool(change->added, name))
			return true;
	return false;
}

bool harmless_diverts(const struct harmless_change *change, const char *name)
{
	static const char *const unasked[] = { "remote.origin.url", "remote.*.promisor",
					       "remote.*.partialclonefilter", NULL };
	struct json_object *values = json_get(change->real, name, json_type_array);
	auto_free char *remote = NULL;
	auto_free char *url = NULL;

	if (!values)
		return false;
	if (text_matches(name, remote_names))
		remote = xstrdup(json_as_str(
			json_object_array_get_idx(values, json_object_array_length(values) - 1)));
	else if (text_matches(name, unasked))
		remote = remote_of(name);
	url = xasprintf("remote.%s.url", remote ?: "");
	return remote && json_get_bool(change->added, url) && has_users_remote(change);
}

bool harmless_to_merge(const struct harmless_change *change, const char *name)
{
	/* What stayed in one jail is judged again by the next, which may see less. */
	const struct judge judge = { change->policy, policy_jail_wrote, change->real };
	struct json_object *values = json_get(change->wanted, name, json_type_array);

	if (text_has_control(name) || strlen(name) > VALUE_MAX)
		return false;
	if (!values)
		return may_remove(change, name);
	for (size_t i = 0; i < json_object_array_length(values); i++) {
		const char *value = json_as_str(json_object_array_get_idx(values, i));
		auto_free char *setting = xasprintf("%s=%s", name, value);
		auto_strv struct strv lines = { 0 };

		strv_split(&lines, value, "\n\t");
		strv_each(line, &lines)
			if (text_has_control(*line))
				return false;
		if (strlen(value) > VALUE_MAX ||
		    (!text_matches(setting, upgrades) && !is_plain_setting(&judge, name, value)))
			return false;
	}
	return true;
}

/* `[name]` or `[name "text"]`. */
static bool is_plain_header(const char *line)
{
	const char *rest = line + 1 + strspn(line + 1, WORD);

	if (starts_with(rest, " \"") && strchr(rest + 2, '"'))
		rest = strchr(rest + 2, '"') + 1;
	return streq(rest, "]");
}

/* `key = value`, with nothing in the value that git would unquote, cut off or squeeze. */
static bool is_plain_assignment(const char *line)
{
	const char *key = line + strspn(line, " \t");
	const char *rest = key + strspn(key, WORD);

	return starts_with(rest, " = ") && !strpbrk(rest, "\"#;\t") && rest[3] != ' ' &&
	       !ends_with(rest + 3, " ");
}

/* The number of settings in @text if it has only the forms that git itself writes, or -1. */
static long count_plain_lines(const char *text)
{
	auto_strv struct strv lines = { 0 };
	long count = 0;

	strv_split(&lines, text, "\n");
	strv_each(line, &lines) {
		if (strpbrk(*line, "\\\r") ||
		    !(**line == '[' ? is_plain_header(*line) : is_plain_assignment(*line)))
			return -1;
		count += **line != '[';
	}
	return count;
}

/* A checkout writes there. */
static bool is_plain_worktree(const struct plan *plan, const char *dir, const char *value)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *path = path_join(dir, value);

	return resolve_path(path, &found) == 0 && !found.link_count &&
	       harmless_in_reach(plan, found.real);
}

static bool is_plain_config(const struct policy *policy, const struct plan *plan, const char *dir,
			    const char *text)
{
	auto_json struct json_object *names = json_object_new_object();
	const struct judge judge = { policy, policy_jail_writes, names };
	auto_gitconfig struct gitconfig config = { 0 };

	gitconfig_parse(&config, text);
	if (count_plain_lines(text) != (long)config.n)
		return false;
	for (size_t i = 0; i < config.n; i++) {
		auto_free char *name = gitconfig_name(&config.v[i]);

		/* A name that was cut short may be another remote's to git. */
		if (strlen(name) >= GITCONFIG_NAME_MAX)
			return false;
		json_object_object_add(names, name, json_object_new_array());
	}
	for (size_t i = 0; i < config.n; i++) {
		auto_free char *name = gitconfig_name(&config.v[i]);
		const char *value = config.v[i].value;

		if (streq(name, "core.worktree") ? !is_plain_worktree(plan, dir, value) :
						   !text_matches(name, founding_settings) &&
							   !is_plain_setting(&judge, name, value))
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
		if (!is_fixed_link(&found.links[i],
				   &(struct judge){ policy, policy_jail_writes, NULL }))
			return false;
	common = path_join(found.real, "commondir");
	if (access(common, F_OK) == 0)
		return is_worktree_record(found.real, listed);
	return has_listed_config(found.real, listed);
}

/* A protected directory of hooks that core.hooksPath names, and that each checkout has. */
static bool is_hooks_path(const struct plan_mount *mount, const struct strv *listed)
{
	auto_free char *parent = path_parent(mount->dest);

	for (const char *const *name = project_files; *name; name++)
		if (ends_with(mount->dest, *name))
			return false;
	return (mount->flags & MOUNT_PROTECTS) && (mount->flags & MOUNT_STAND_IN) &&
	       !has_listed_config(parent, listed);
}

/* Is the hook @dir/@name as it is in the user's own checkout? A new worktree's are. */
static bool has_protected_twin(const struct plan *plan, const char *dir, const char *name,
			       const struct strv *listed)
{
	auto_free char *path = path_join(dir, name);
	auto_buf struct buf text = { 0 };
	struct stat st, twin_st;

	if (resolve_exact(path, &st) < 0 || resolve_read(path, &text, TEXT_MAX) < 0)
		return false;
	for (size_t i = 0; i < plan->mount_count; i++) {
		const char *other = plan->mounts[i].dest;
		auto_free char *twin = path_join(other, name);
		auto_buf struct buf wanted = { 0 };

		if (streq(other, dir) || !streq(path_base(other), path_base(dir)) ||
		    !is_hooks_path(&plan->mounts[i], listed) || resolve_exact(twin, &twin_st) < 0 ||
		    (st.st_mode & ~twin_st.st_mode & S_IXUSR) ||
		    resolve_read(twin, &wanted, TEXT_MAX) < 0)
			continue;
		/* A checkout makes the file before it writes it. */
		if (!text.len ||
		    (text.len == wanted.len && !memcmp(text.data, wanted.data, text.len)))
			return true;
	}
	return false;
}

/* Git runs a hook only if it is executable, and no file of a worktree's record is. */
static bool is_inert(int dir, const char *name)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;
	return S_ISDIR(st.st_mode) || (S_ISREG(st.st_mode) && !(st.st_mode & 0111));
}

/* Even what looks like a worktree's record may be some repository's hooks. */
static bool holds_no_new_hook(const struct plan *plan, const char *path, const struct strv *listed)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	bool plain = true, record = is_worktree_record(path, listed);
	const struct dirent *entry;

	if (!dir)
		return false;
	(void)take_fd(&fd);
	for (int n = 0; plain && (entry = readdir(dir)); n++)
		plain = n < RESOLVE_ENTRIES_MAX &&
			(streq(entry->d_name, ".") || streq(entry->d_name, "..") ||
			 (ends_with(path, "/hooks") && ends_with(entry->d_name, ".sample")) ||
			 (record && is_inert(dirfd(dir), entry->d_name)) ||
			 has_protected_twin(plan, path, entry->d_name, listed));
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
		return streq(name, ".git") ||
		       (streq(name, "config") && has_listed_config(dir, listed)) ||
		       holds_no_new_hook(plan, path, listed);
	if (resolve_read(path, &text, TEXT_MAX) < 0 || strlen(buf_str(&text)) != text.len)
		return false;
	if (streq(name, "config") || streq(name, "config.worktree"))
		return is_plain_config(policy, plan, dir, buf_str(&text));
	if (streq(name, "gitdir"))
		return is_worktree_record(dir, listed);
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
