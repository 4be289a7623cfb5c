#include "plan/repo.h"

#include <dirent.h>
#include <errno.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/git_project_files.h"
#include "plan/gitconfig.h"
#include "plan/gitindex.h"
#include "plan/host_path.h"
#include "plan/store.h"
#include "policy/path_trust.h"

#define PROTECTED_MAX 8192
#define INCLUDE_DEPTH_MAX 3
#define WHY_PROTECTED "it runs or is obeyed outside"

static const char *const users_configs[] = { ".gitconfig", ".config/git/config" };
static const char *const jj_files[] = { "config.toml", "config-id", "store/git_target" };

struct survey {
	const struct policy *policy;
	struct repo_paths *found;
	struct json_object *noted;    /* found->paths, as a set */
	struct json_object *surveyed; /* a set of git directories */
	const struct gitconfig *users_config;
	struct strv indexes;
	size_t dirs, gitlinks;
	bool incomplete; /* the rest is surveyed all the same: each limit ends only its own walk */
	bool cut_short;	 /* a gitlink may have been missed */
};

static void note_git_dir(struct survey *survey, const char *gitdir, const char *worktree);

static bool is_lifted(const struct policy *policy, const char *path)
{
	auto_free char *spelled = NULL;

	if (policy->fs.unprotect.n && path_within(path, policy->real_project))
		spelled = xasprintf("%s%s", policy->project, path + strlen(policy->real_project));
	rules_each(rule, &policy->fs.unprotect)
		if (rule_holds(rule, path) || (spelled && rule_holds(rule, spelled)))
			return true;
	return false;
}

static void note(struct survey *survey, const char *dir, const char *name)
{
	auto_free char *joined = path_join(dir, name);
	auto_free char *path = path_clean(joined);

	if (survey->found->paths.n >= PROTECTED_MAX) {
		survey->cut_short = true;
	} else if (!is_lifted(survey->policy, path) && !json_get_bool(survey->noted, path)) {
		json_add_bool(survey->noted, path, true);
		strv_take(&survey->found->paths, take_ptr(&path));
	}
}

/* The same, for what gets a private copy if it is of @type: git's config, or a directory. */
static void note_copied(struct survey *survey, const char *dir, const char *name, mode_t type)
{
	auto_free char *joined = path_join(dir, name);
	auto_free char *path = path_clean(joined);

	note(survey, dir, name);
	json_add_int(survey->found->copied, path, type);
}

/* A jail could make decoys until the real one is past a limit, so that is a failure. */
static void list(struct survey *survey, const char *dir, const char *name, unsigned char type,
		 struct strv *paths)
{
	auto_free char *path = path_join(dir, name);
	auto_resolved struct resolved found = { 0 };

	if (survey->dirs > REPO_DIRS_MAX || is_lifted(survey->policy, path))
		return;
	if (resolve_path(path, &found) < 0) {
		/* The same goes for a directory that it has closed. */
		survey->incomplete |= errno == EACCES && policy_jail_writes(survey->policy, path);
		return;
	}
	if (found.link_count)
		note(survey, dir, name);
	if (resolve_list(found.real, type, paths) < 0 && errno != ENOTDIR &&
	    policy_jail_writes(survey->policy, found.real))
		survey->incomplete = true;
	if (type == DT_DIR)
		survey->dirs += paths->n;
}

/* A hook is often a link to a script in the project. */
static void note_hooks(struct survey *survey, const char *dir, const char *name)
{
	auto_strv struct strv links = { 0 };

	note_copied(survey, dir, name, S_IFDIR);
	list(survey, dir, name, DT_LNK, &links);
	strv_each(link, &links)
		note(survey, "/", *link);
}

static void read_config(struct survey *survey, const char *file, struct gitconfig *config,
			int depth)
{
	auto_resolved struct resolved found = { 0 };
	auto_buf struct buf text = { 0 };
	size_t first = config->n, end;

	if (resolve_path(file, &found) < 0 || resolve_read(found.real, &text, GITCONFIG_MAX) < 0)
		return;
	gitconfig_parse(config, buf_str(&text));
	end = config->n;
	for (size_t i = first;
	     i < end && depth < INCLUDE_DEPTH_MAX && survey->dirs <= REPO_DIRS_MAX; i++) {
		auto_free char *path =
			gitconfig_included(&config->v[i], file, survey->policy->real_home);

		if (!path)
			continue;
		if (policy_jail_writes(survey->policy, path))
			note(survey, "/", path);
		survey->dirs++;
		read_config(survey, path, config, depth + 1);
	}
}

static void note_programs(struct survey *survey, const struct gitconfig *config,
			  const char *worktree)
{
	for (size_t i = 0; i < config->n; i++) {
		const char *value = config->v[i].value;

		if (!value[0] || value[0] == '~')
			continue;
		if (gitconfig_is(&config->v[i], "core", "hookspath"))
			note_hooks(survey, worktree, value);
		else if (gitconfig_is(&config->v[i], "core", "fsmonitor") && strchr(value, '/'))
			note(survey, worktree, value);
	}
}

/* Notes what the config @dir/@name includes and runs. Returns the worktree that it names, if any.
 */
static char *note_settings(struct survey *survey, const char *dir, const char *name,
			   const char *worktree)
{
	auto_gitconfig struct gitconfig config = { 0 };
	auto_free char *file = path_join(dir, name);
	char *named = NULL;

	read_config(survey, file, &config, 0);
	for (size_t i = 0; i < config.n; i++)
		if (gitconfig_is(&config.v[i], "core", "worktree"))
			str_replace(&named, path_join(dir, config.v[i].value));
	if (worktree || named)
		note_programs(survey, &config, worktree ?: named);
	return named;
}

/* A relative path, in any config that a worktree obeys, is taken from its own top. */
static void note_worktree_config(struct survey *survey, const char *gitdir, const char *worktree)
{
	note_copied(survey, gitdir, "config.worktree", S_IFREG);
	free(note_settings(survey, gitdir, "config.worktree", worktree));
	if (worktree)
		note_programs(survey, survey->users_config, worktree);
}

/* A submodule's name can hold slashes, so its git directory may lie some levels down. */
static void note_modules(struct survey *survey, const char *dir, const char *name)
{
	auto_strv struct strv children = { 0 };

	list(survey, dir, name, DT_DIR, &children);
	for (size_t i = 0; i < children.n && survey->dirs <= REPO_DIRS_MAX; i++) {
		auto_free char *config = path_join(children.v[i], "config");
		struct stat st;

		if (resolve_lstat(config, &st) == 0 && !S_ISDIR(st.st_mode))
			note_git_dir(survey, children.v[i], NULL);
		else
			note_modules(survey, children.v[i], ".");
	}
}

/* From inside, a worktree elsewhere looks deleted, and `git worktree prune` would drop it. */
static void note_worktrees(struct survey *survey, const char *gitdir)
{
	auto_strv struct strv dirs = { 0 };

	list(survey, gitdir, "worktrees", DT_DIR, &dirs);
	for (size_t i = 0; i < dirs.n && survey->dirs <= REPO_DIRS_MAX; i++) {
		auto_free char *file = path_join(dirs.v[i], "gitdir");
		auto_free char *pointer = store_read_pointer(file, "");
		auto_resolved struct resolved found = { 0 };
		auto_free char *worktree = NULL;

		if (pointer && resolve_path(pointer, &found) == 0) {
			if (!policy_jail_writes(survey->policy, found.real)) {
				note(survey, dirs.v[i], ".");
				continue;
			}
			note(survey, "/", found.real);
			worktree = path_parent(found.real);
		}
		note(survey, dirs.v[i], "gitdir");
		note(survey, dirs.v[i], "commondir");
		note_worktree_config(survey, dirs.v[i], worktree);
		if (worktree)
			free(note_settings(survey, gitdir, "config", worktree));
		note_modules(survey, dirs.v[i], "modules");
	}
}

/* @worktree is NULL if the git directory's own config has to say. */
static void note_git_dir(struct survey *survey, const char *gitdir, const char *worktree)
{
	auto_free char *named = note_settings(survey, gitdir, "config", worktree);

	json_add_bool(survey->surveyed, gitdir, true);
	note_copied(survey, gitdir, "config", S_IFREG);
	note_worktree_config(survey, gitdir, worktree ?: named);
	note(survey, gitdir, "commondir");
	note_hooks(survey, gitdir, "hooks");
	if (named && !worktree)
		note(survey, named, ".git");
	note_worktrees(survey, gitdir);
	note_modules(survey, gitdir, "modules");
}

static size_t hash_size(const char *gitdir)
{
	auto_free char *file = path_join(gitdir, "config");
	auto_gitconfig struct gitconfig config = { 0 };
	auto_buf struct buf text = { 0 };
	size_t size = 20;

	(void)resolve_read(file, &text, GITCONFIG_MAX);
	gitconfig_parse(&config, buf_str(&text));
	for (size_t i = 0; i < config.n; i++)
		if (gitconfig_is(&config.v[i], "extensions", "objectformat"))
			size = streq(config.v[i].value, "sha256") ? 32 : 20;
	return size;
}

/* Asks the index of the git directory @own, whose config is in @shared. */
static void read_index(struct survey *survey, const char *own, const char *shared,
		       struct gitindex_query *query)
{
	auto_free char *file = path_join(own, "index");
	auto_resolved struct resolved found = { 0 };
	auto_buf struct buf index = { 0 };

	if (is_lifted(survey->policy, file) || resolve_path(file, &found) < 0)
		return;
	strv_push(&survey->indexes, file);
	if (resolve_read(found.real, &index, GITINDEX_MAX) < 0)
		survey->cut_short |= errno == EFBIG;
	else
		gitindex_read(index.data, index.len, hash_size(shared), query);
}

/* The repository of a checkout within the project. Returns its git directory, if it has one. */
static char *note_nested(struct survey *survey, const char *worktree, char **shared)
{
	auto_free char *entry = path_join(worktree, ".git");
	auto_resolved struct resolved found = { 0 };
	auto_resolved struct resolved common = { 0 };
	auto_free char *pointer = NULL;

	if (resolve_path(entry, &found) < 0 || found.link_count || !S_ISDIR(found.st.st_mode))
		note(survey, "/", entry);
	if (found.real && (pointer = store_read_pointer(found.real, "gitdir: "))) {
		resolved_free(&found);
		(void)resolve_path(pointer, &found);
	}
	if (!found.real || !policy_jail_writes(survey->policy, found.real))
		return NULL;
	str_replace(&entry, path_join(found.real, "commondir"));
	str_replace(&pointer, store_read_pointer(entry, ""));
	*shared =
		xstrdup(pointer && resolve_path(pointer, &common) == 0 ? common.real : found.real);
	if (common.real)
		note(survey, "/", entry);
	if (common.real || json_get_bool(survey->surveyed, *shared)) {
		note_worktree_config(survey, found.real, worktree);
		free(note_settings(survey, *shared, "config", worktree));
	}
	if (!json_get_bool(survey->surveyed, *shared))
		note_git_dir(survey, *shared, worktree);
	return take_ptr(&found.real);
}

static void note_gitlinks(struct survey *survey, const struct strv *names, const char *worktree)
{
	for (size_t i = 0; i < names->n && !survey->cut_short; i++) {
		auto_gitindex_query struct gitindex_query query = { .links_max =
									    REPO_DIRS_MAX + 1 };
		auto_free char *joined = xasprintf("%s/%s", worktree, names->v[i]);
		auto_free char *checkout = path_clean(joined);
		auto_free char *gitdir = NULL;
		auto_free char *common = NULL;

		survey->cut_short = ++survey->gitlinks > REPO_DIRS_MAX;
		if (!path_within(checkout, worktree) || streq(checkout, worktree))
			continue;
		gitdir = note_nested(survey, checkout, &common);
		if (gitdir)
			read_index(survey, gitdir, common, &query);
		note_gitlinks(survey, &query.links, checkout);
	}
}

/* The top of a writable tree. @own is its git directory, or NULL. */
static void note_checkout(struct survey *survey, const char *own, const char *shared,
			  const char *tree)
{
	auto_gitindex_query struct gitindex_query query = { .links_max = REPO_DIRS_MAX + 1,
							    .names = project_files };

	if (own)
		read_index(survey, own, shared, &query);
	for (const char *const *name = project_files; *name; name++) {
		auto_free char *path = path_join(tree, *name);

		if (!strv_has(&query.tracked, *name) ||
		    (project_file_is_code(*name) &&
		     project_file_stays_walled(survey->policy, path)))
			note(survey, tree, *name);
		else if (!project_file_is_code(*name))
			note_copied(survey, tree, *name, S_IFDIR);
		else if (!is_lifted(survey->policy, path))
			strv_push(&survey->found->code, path);
	}
	note_gitlinks(survey, &query.links, tree);
}

/* Once .git is missing or damaged, git takes a directory with a HEAD for a repository. */
static bool looks_bare(const char *dir)
{
	auto_free char *head = path_join(dir, "HEAD");
	struct stat st;

	return resolve_lstat(head, &st) == 0 && !S_ISDIR(st.st_mode);
}

static void note_git(struct survey *survey, const struct store *store)
{
	const struct policy *policy = survey->policy;
	auto_free char *gitdir = path_join(policy->real_project, ".git");
	const char *shared = store->shared ? store->shared : gitdir;
	struct stat st;

	if (resolve_lstat(gitdir, &st) < 0 || !S_ISDIR(st.st_mode))
		note(survey, "/", gitdir);
	note_git_dir(survey, shared, policy->real_project);
	/* Where the config has no remote, a plain `git push` takes its URL from these. */
	note(survey, shared, "remotes/origin");
	note(survey, shared, "branches/origin");
	note_checkout(survey, store->own ? store->own : gitdir, shared, policy->real_project);
	if (looks_bare(policy->real_project))
		note_git_dir(survey, policy->real_project, NULL);
}

static void note_jj(struct survey *survey, const struct store *store)
{
	const char *project = survey->policy->real_project;
	auto_free char *top = path_join(project, ".jj");
	auto_free char *own = path_join(top, "repo");
	const char *repo = store->shared ? store->shared : own;
	auto_free char *gitdir = NULL;
	struct stat st;

	if (resolve_lstat(own, &st) < 0) {
		if (resolve_lstat(top, &st) == 0 && S_ISLNK(st.st_mode))
			note(survey, "/", own);
		return;
	}
	if (!S_ISDIR(st.st_mode))
		note(survey, "/", own);
	note(survey, project, ".jj/workspace-config.toml");
	note(survey, project, ".jj/workspace-config-id");
	for (size_t i = 0; i < ARRAY_LEN(jj_files); i++)
		note(survey, repo, jj_files[i]);
	gitdir = store_git_of_jj(repo);
	if (gitdir)
		note_git_dir(survey, gitdir, project);
}

/* A further writable tree may be a project or a repository too. */
static void note_tree(struct survey *survey, const char *tree)
{
	auto_free char *shared = NULL;
	auto_free char *gitdir = note_nested(survey, tree, &shared);

	note_checkout(survey, gitdir, shared, tree);
	if (looks_bare(tree) && !json_get_bool(survey->surveyed, tree))
		note_git_dir(survey, tree, NULL);
}

static int survey_project(const struct policy *policy, const struct store *git,
			  const struct store *jj, struct repo_paths *found, struct err *err)
{
	auto_json struct json_object *noted = json_object_new_object();
	auto_json struct json_object *surveyed = json_object_new_object();
	auto_gitconfig struct gitconfig users_config = { 0 };
	struct survey survey = { policy, found, noted, surveyed, &users_config, .dirs = 0 };

	found->copied = json_object_new_object();
	for (size_t i = 0; i < ARRAY_LEN(users_configs); i++) {
		auto_free char *file = path_join(policy->real_home, users_configs[i]);

		read_config(&survey, file, &users_config, 0);
	}
	for (const char *const *name = project_files; *name; name++)
		if (!project_file_is_code(*name))
			note(&survey, policy->real_project, *name);
	note_git(&survey, git);
	note_jj(&survey, jj);
	rules_each(rule, &policy->fs.rw)
		if (rule->layer != LAYER_AUTO && rule->real &&
		    !streq(rule->real, policy->real_project))
			note_tree(&survey, rule->real);
	/* core.hooksPath may have named one. */
	for (size_t i = found->paths.n; found->code.n && i-- > 0;)
		if (strv_has(&found->code, found->paths.v[i]))
			strv_remove(&found->paths, i);
	if (survey.cut_short)
		strv_extend(&found->indexes, survey.indexes.v);
	strv_free(&survey.indexes);
	if (!survey.incomplete && !survey.cut_short && survey.dirs <= REPO_DIRS_MAX)
		return 0;
	err_set(err,
		"cannot protect the repository in %s: it has a directory that you cannot read, an "
		"index "
		"over %u MiB, or over %d submodules, worktrees and includes",
		policy->project, GITINDEX_MAX >> 20, REPO_DIRS_MAX);
	return err_remedy(err,
			  "look at its .git; filesystem.unprotect can leave out .git/modules or "
			  ".git/index, but the jail can then plant what git runs outside the jail");
}

void repo_paths_free(struct repo_paths *found)
{
	strv_free(&found->paths);
	strv_free(&found->indexes);
	strv_free(&found->code);
	json_object_put(take_ptr(&found->copied));
}

int repo_list_protected(const struct policy *policy, struct repo_paths *found, struct err *err)
{
	auto_store struct store git = { 0 };
	auto_store struct store jj = { 0 };

	store_find_git(&git, policy);
	store_find_jj(&jj, policy);
	return survey_project(policy, &git, &jj, found, err);
}

int repo_discover(struct policy *policy, struct err *err)
{
	auto_store struct store git = { 0 };
	auto_store struct store jj = { 0 };
	auto_repo_paths struct repo_paths listed = { 0 };

	store_find_git(&git, policy);
	store_find_jj(&jj, policy);
	repo_map_stores(policy, &git, &jj);
	if (survey_project(policy, &git, &jj, &listed, err) < 0)
		return -1;
	/* Making a link's end read-only can only narrow the jail, so links are followed. */
	strv_each(path, &listed.paths) {
		auto_resolved struct resolved found = { 0 };

		if (resolve_path(*path, &found) < 0 && found.closed &&
		    policy_jail_writes(policy, found.closed))
			return resolve_refuse_closed(found.closed, err);
		policy_add_found(&policy->fs.protect, *path, found.real, WHY_PROTECTED);
		if (found.real && !found.link_count &&
		    json_get_int(listed.copied, *path, 0) == (found.st.st_mode & S_IFMT))
			policy_add_found(&policy->fs.stand_ins, *path, NULL, "");
	}
	strv_each(path, &listed.code)
		policy_add_found(&policy->fs.project_code, *path, NULL, "");
	return 0;
}
