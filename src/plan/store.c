#include "plan/store.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/gitconfig.h"
#include "policy/state.h"

#define RECORD_FILE "stores.json"
#define RECORD_VERSION 1
#define RECORD_MAX (64U << 10)
#define JJ_INDEX_MAX (1U << 20)

void store_free(struct store *store)
{
	free(store->spelled);
	free(store->own);
	free(store->shared);
	*store = (struct store){ 0 };
}

char *store_parse_pointer(const char *text, const char *prefix, const char *dir)
{
	auto_free char *path = NULL;
	size_t length;

	if (!starts_with(text, prefix))
		return NULL;
	text += strlen(prefix);
	/* To git, a newline before the end is part of the path. */
	for (length = strlen(text); length && strchr("\r\n", text[length - 1]);)
		length--;
	path = xstrndup(text, length);
	return length ? path_join(dir, path) : NULL;
}

char *store_read_pointer(const char *file, const char *prefix)
{
	auto_free char *dir = path_parent(file);
	auto_buf struct buf text = { 0 };

	if (resolve_read(file, &text, PATH_MAX) < 0)
		return NULL;
	return store_parse_pointer(buf_str(&text), prefix, dir);
}

static bool leads_to(const char *path, const char *real)
{
	auto_resolved struct resolved found = { 0 };

	return path && resolve_path(path, &found) == 0 && streq(found.real, real);
}

static bool file_points_to(const char *dir, const char *name, const char *real)
{
	auto_free char *file = path_join(dir, name);
	auto_free char *path = store_read_pointer(file, "");

	return leads_to(path, real);
}

static bool follow(struct store *store, const struct policy *policy, const char *name,
		   const char *prefix)
{
	auto_free char *file = path_join(policy->real_project, name);
	auto_resolved struct resolved found = { 0 };

	store->spelled = store_read_pointer(file, prefix);
	if (!store->spelled || !discover_resolve(policy, store->spelled, &found) ||
	    !S_ISDIR(found.st.st_mode))
		return false;
	store->own = take_ptr(&found.real);
	return true;
}

static bool names_worktree(const char *gitdir, const char *project)
{
	auto_free char *file = path_join(gitdir, "config");
	auto_gitconfig struct gitconfig config = { 0 };
	auto_buf struct buf text = { 0 };

	if (resolve_read(file, &text, GITCONFIG_MAX) < 0)
		return false;
	gitconfig_parse(&config, buf_str(&text));
	for (size_t i = config.n; i-- > 0;) {
		if (gitconfig_is(&config.v[i], "core", "worktree")) {
			auto_free char *path = path_join(gitdir, config.v[i].value);

			return leads_to(path, project);
		}
	}
	return false;
}

/* Files can be planted to look like a store, but the directory's name is not so easily had. */
static bool is_named_like_git(const char *path)
{
	return ends_with(path, ".git") || ends_with(path, "/.bare") ||
	       strstr(path, ".git/modules/") ||
	       (strstr(path, ".git/worktrees/") && strstr(path, "/modules/"));
}

void store_find_git(struct store *store, const struct policy *policy)
{
	auto_free char *pointer = path_join(policy->real_project, ".git");
	auto_free char *parent = NULL;

	if (!follow(store, policy, ".git", "gitdir: "))
		return;
	parent = path_parent(store->own);
	if (streq(path_base(parent), "worktrees")) {
		store->shared = path_parent(parent);
		store->points_back = file_points_to(store->own, "gitdir", pointer) &&
				     file_points_to(store->own, "commondir", store->shared);
		/* A project in a directory called worktrees must not speak for what is above it. */
		if (policy_jail_wrote(policy, store->own) &&
		    !policy_jail_wrote(policy, store->shared))
			store->points_back = false;
	} else {
		store->shared = xstrdup(store->own);
		store->points_back = names_worktree(store->own, policy->real_project);
	}
	store->points_back = store->points_back && is_named_like_git(store->shared);
}

/* Takes a length-delimited protobuf field off @rest. Returns its number, or 0 at a fault. */
static unsigned int take_field(struct buf *rest, struct buf *field)
{
	const unsigned char *bytes = (const unsigned char *)rest->data;
	size_t at = 1, length = 0;

	if (rest->len < 2 || (bytes[0] & 0x87) != 2)
		return 0;
	do {
		if (at >= rest->len || at > 3)
			return 0;
		length |= (size_t)(bytes[at] & 0x7f) << (7 * (at - 1));
	} while (bytes[at++] & 0x80);
	if (length > rest->len - at)
		return 0;
	*field = (struct buf){ .data = rest->data + at, .len = length };
	*rest = (struct buf){ .data = field->data + length, .len = rest->len - at - length };
	return bytes[0] >> 3;
}

/* The index is a list of workspaces (field 1), each with a name (1) and a path (2). */
void store_jj_workspaces(const char *index, size_t len, struct strv *paths)
{
	struct buf rest = { .data = (char *)index, .len = len }, workspace, field;
	unsigned int number;

	while (take_field(&rest, &workspace) == 1)
		while ((number = take_field(&workspace, &field)))
			if (number == 2 && field.len && paths->n < RESOLVE_ENTRIES_MAX)
				strv_take(paths, xstrndup(field.data, field.len));
}

void store_find_jj(struct store *store, const struct policy *policy)
{
	auto_strv struct strv workspaces = { 0 };
	auto_buf struct buf index = { 0 };
	auto_free char *file = NULL;

	if (!follow(store, policy, ".jj/repo", ""))
		return;
	store->shared = xstrdup(store->own);
	file = path_join(store->own, "workspace_store/index");
	if (!ends_with(store->own, "/.jj/repo") || resolve_read(file, &index, JJ_INDEX_MAX) < 0)
		return;
	store_jj_workspaces(index.data, index.len, &workspaces);
	strv_each(workspace, &workspaces) {
		auto_free char *path = path_join(store->own, *workspace);

		if (leads_to(path, policy->real_project))
			store->points_back = true;
	}
}

char *store_git_of_jj(const char *repo)
{
	static const char *const places[] = { "store/git", "../../.git" };
	auto_free char *dir = path_join(repo, "store");

	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		auto_free char *joined = path_join(repo, places[i]);
		auto_free char *place = path_clean(joined);

		if (file_points_to(dir, "git_target", place))
			return take_ptr(&place);
	}
	return NULL;
}

static void read_record(const struct policy *policy, struct strv *stores)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = NULL;
	auto_buf struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, file, &text, RECORD_MAX) < 0)
		return;
	record = json_parse(buf_str(&text), text.len, &ignored);
	if (json_get_int(record, "version", 0) == RECORD_VERSION)
		json_get_strv(record, "stores", stores);
}

/* Could one jail write both, as when it made a worktree within its own project? */
static bool written_together(const struct policy *policy, const char *shared)
{
	auto_free char *common = xstrdup(policy->real_project);
	auto_free char *tree = NULL;

	while (!path_within(shared, common))
		str_replace(&common, path_parent(common));
	tree = state_written_tree(policy, common);
	return tree != NULL;
}

/*
 * A store is often within another jail's reach, as when the main checkout is a project too. Its
 * word then counts only if this project pointed there before a jail could write the pointer.
 */
bool store_is_trusted(const struct policy *policy, const char *shared)
{
	auto_free char *written = state_written_tree(policy, policy->real_project);
	auto_strv struct strv stores = { 0 };

	if (!written || !policy_jail_wrote(policy, shared))
		return true;
	read_record(policy, &stores);
	if (strv_has(&stores, shared))
		return true;
	return !streq(written, policy->real_project) && written_together(policy, shared);
}

int store_remember(const struct policy *policy, struct err *err)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = NULL;
	auto_strv struct strv stores = { 0 }, used = { 0 };
	const char *text;
	size_t known;

	rules_each(rule, &policy->fs.rw)
		if (rule->layer == LAYER_AUTO && rule->real)
			strv_push(&used, rule->real);
	if (used.n)
		read_record(policy, &stores);
	known = stores.n;
	strv_each(store, &used)
		if (!strv_has(&stores, *store))
			strv_push(&stores, *store);
	if (stores.n == known)
		return 0;
	record = json_object_new_object();
	json_add_int(record, "version", RECORD_VERSION);
	json_add_strv(record, "stores", &stores);
	text = json_text(record);
	if (file_make_dirs(policy->project_state, 0700) < 0 ||
	    file_replace(AT_FDCWD, file, text, strlen(text), 0600) < 0)
		return err_errno(err, "cannot write %s", file);
	return 0;
}
