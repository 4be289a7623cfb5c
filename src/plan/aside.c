/*
 * Runs outside the jail. The jail chooses the paths, through the config and the index that it
 * writes. So a path is renamed only where the jail could have renamed it itself, through no link.
 */
#include "plan/aside.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/git_project_files.h"
#include "plan/harmless.h"
#include "plan/host_path.h"
#include "plan/jail_times.h"
#include "plan/repo.h"
#include "plan/stand_ins.h"
#include "policy/audit.h"

/* In the project's state: a file for each record, which holds the new path. It needs no lock. */
#define RECORDS_DIR "set-aside-v1"
#define RECORDS_MAX 1000 /* of one jail */
#define SUFFIX_BYTES 4
#define ROUNDS_MAX 8
#define KEPT_NAME_MAX 200

void aside_free(struct aside *aside)
{
	json_object_put(aside->before);
	strv_free(&aside->listed);
	strv_free(&aside->first_listed);
	strv_free(&aside->indexes);
}

static void note_present(struct aside *aside, const char *path)
{
	auto_resolved struct resolved found = { 0 };

	if (policy_jail_writes(aside->policy, path) && resolve_path(path, &found) == 0)
		json_add_str(aside->before, path, found.real);
}

/* Past the survey's limits, what was found still counts, and the next start is refused. */
static void survey(struct aside *aside)
{
	auto_repo_paths struct repo_paths found = { 0 };
	auto_json struct json_object *known = json_object_new_object();
	struct err ignored;

	(void)repo_list_protected(aside->policy, &found, &ignored);
	strv_free(&aside->listed);
	strv_free(&aside->indexes);
	strv_extend(&aside->listed, found.paths.v);
	strv_extend(&aside->indexes, found.indexes.v);
	strv_each(path, &found.paths)
		json_add_bool(known, *path, true);
	strv_each(path, &found.code)
		json_add_bool(known, *path, true);
	rules_each(rule, &aside->policy->fs.protect) {
		if (rule->layer != LAYER_AUTO)
			continue;
		if (!json_get_bool(known, rule->value))
			strv_push(&aside->listed, rule->value);
		else if (strv_has(&found.code, rule->value) &&
			 json_get_str(aside->before, rule->value))
			project_file_keep_walled(aside->policy, rule->value);
	}
}

void aside_init(struct aside *aside, const struct policy *policy, const struct plan *plan,
		bool in_job)
{
	*aside = (struct aside){ .policy = policy,
				 .plan = plan,
				 .in_job = in_job,
				 .before = json_object_new_object(),
				 .start = jail_times_now() };
	rules_each(rule, &policy->fs.protect) {
		strv_push(&aside->first_listed, rule->value);
		if (rule->real && !in_job)
			json_add_str(aside->before, rule->value, rule->real);
	}
	if (!in_job)
		return;
	resolve_in_one_look(policy);

	survey(aside);
	strv_extend(&aside->first_listed, aside->listed.v);
	strv_each(path, &aside->listed)
		note_present(aside, *path);
}

/* Renaming what holds a hidden or read-only path would take that from under its rule. */
static bool jail_could_rename(const struct aside *aside, const char *path)
{
	if (!harmless_in_reach(aside->plan, path))
		return false;
	for (size_t i = 0; i < aside->plan->mount_count; i++) {
		const struct plan_mount *mount = &aside->plan->mounts[i];

		if (path_within(mount->dest, path))
			return false;
	}
	return true;
}

/* Closing the directory to writing must not save the file. */
static int rename_in(int dir, const char *from, const char *to)
{
	auto_free char *self = xasprintf("/proc/self/fd/%d", dir);
	struct stat st;
	int result;

	if (renameat(dir, from, dir, to) == 0)
		return 0;
	if (errno != EACCES || fstat(dir, &st) < 0 || chmod(self, st.st_mode | S_IRWXU) < 0)
		return -1;
	result = renameat(dir, from, dir, to);
	(void)chmod(self, st.st_mode);
	return result;
}

static void record(struct aside *aside, const char *path, const char *now, const char *id)
{
	auto_json struct json_object *fields = json_object_new_object();
	auto_free char *file = NULL;
	auto_free char *dir = NULL;
	struct err ignored;

	if (aside->recorded++ >= RECORDS_MAX)
		return;
	dir = policy_state_subdir(aside->policy, RECORDS_DIR, &ignored);
	if (dir) {
		file = path_join(dir, id);
		(void)file_replace(AT_FDCWD, file, now, strlen(now), 0600);
	}
	json_add_text(fields, "path", path);
	json_add_text(fields, "now", now);
	(void)audit_write(aside->policy, "set-aside", fields, &ignored);
}

/* If this fails, the file is still reported as created. */
static void set_aside(struct aside *aside, const char *parent, const char *name)
{
	auto_fd int dir = file_open_nolinks(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0);
	auto_free char *id = text_random_hex(SUFFIX_BYTES);
	auto_free char *moved = xasprintf("%.*s" ASIDE_MARK "%s", KEPT_NAME_MAX, name, id);
	auto_free char *path = path_join(parent, name);
	auto_free char *now = path_join(parent, moved);

	if (dir >= 0 && rename_in(dir, name, moved) == 0)
		record(aside, path, now, id);
}

static bool is_as_before(const struct aside *aside, const char *path)
{
	const char *before = json_get_str(aside->before, path);
	auto_resolved struct resolved found = { 0 };

	return before && resolve_path(path, &found) == 0 && streq(before, found.real);
}

/* Could a jail have made or changed @path, where it leads, or a file in it? */
static bool jail_touched(const struct aside *aside, const char *path)
{
	auto_resolved struct resolved found = { 0 };
	auto_strv struct strv paths = { 0 };

	if (resolve_path(path, &found) < 0 ||
	    (S_ISDIR(found.st.st_mode) && resolve_list(found.real, DT_REG, &paths) < 0))
		return true;
	strv_push(&paths, found.real);
	for (size_t i = 0; i < found.link_count; i++)
		strv_push(&paths, found.links[i].path);
	strv_each(each, &paths)
		if (policy_jail_writes(aside->policy, *each) &&
		    jail_times_cover(aside->policy, aside->start, *each))
			return true;
	return false;
}

/* Can a jail write at @path, where no sweep of this project would rename what it wrote? */
static bool is_unswept(const struct aside *aside, const char *path)
{
	return !harmless_in_reach(aside->plan, path) && policy_jail_wrote(aside->policy, path);
}

/* Sets a new link on the way to @listed aside, if what is behind it, now or later, cannot be. */
static bool examine_links(struct aside *aside, const char *listed)
{
	auto_link_walk struct link_walk walk = { 0 };
	bool escapes;

	if (link_walk(&walk, listed) < 0 || !walk.link_count)
		return false;
	escapes =
		walk.missing ? is_unswept(aside, walk.real) : !jail_could_rename(aside, walk.real);
	for (size_t i = 0; i < walk.link_count; i++)
		escapes |= is_unswept(aside, walk.links[i].path);
	for (size_t i = 0; escapes && i < walk.link_count; i++) {
		const char *link = walk.links[i].path;
		auto_free char *parent = path_parent(link);

		if (jail_could_rename(aside, link) &&
		    jail_times_cover(aside->policy, aside->start, link)) {
			set_aside(aside, parent, path_base(link));
			return true;
		}
	}
	return false;
}

/* A checkout writes a file before the index that tracks it, and a person adds it later still. */
static bool may_become_code(const struct aside *aside, const char *dir, const char *name)
{
	auto_free char *git = path_join(dir, ".git");
	struct stat st;

	return !aside->ended && project_file_is_code(name) && resolve_lstat(git, &st) == 0;
}

static void examine(struct aside *aside, const char *listed)
{
	auto_free char *parent = path_parent(listed);
	auto_resolved struct resolved dir = { 0 };
	auto_free char *path = NULL;
	struct stat st;

	if (listing_lacks(listed) || is_as_before(aside, listed) || examine_links(aside, listed))
		return;
	/* A link that leads nowhere does nothing, until its end is made. */
	if ((stat(listed, &st) < 0 && errno == ENOENT) || lstat(listed, &st) < 0 ||
	    resolve_path(parent, &dir) < 0)
		return;
	path = path_join(dir.real, path_base(listed));
	if (!jail_could_rename(aside, path) || may_become_code(aside, parent, path_base(listed)) ||
	    harmless_file(aside->policy, aside->plan, path, &aside->listed))
		return;
	/* What has come to be listed since the start may have been there all along. */
	if (strv_has(&aside->first_listed, listed) || jail_touched(aside, path))
		set_aside(aside, dir.real, path_base(listed));
}

/* The survey lists the record of a worktree elsewhere as a whole. */
static void examine_worktree(struct aside *aside, const char *listed)
{
	auto_free char *parent = path_parent(listed);
	auto_free char *common = path_join(listed, "commondir");
	auto_free char *config = path_join(listed, "config.worktree");

	if (!ends_with(parent, "/worktrees") || json_get_str(aside->before, listed))
		return;
	examine(aside, common);
	examine(aside, config);
}

/* Git would follow the gitlinks that the survey did not reach. */
static void examine_index(struct aside *aside, const char *index)
{
	auto_free char *parent = path_parent(index);
	auto_resolved struct resolved dir = { 0 };
	auto_free char *path = NULL;

	if (resolve_path(parent, &dir) < 0)
		return;
	path = path_join(dir.real, path_base(index));
	if (jail_could_rename(aside, path) && jail_touched(aside, path))
		set_aside(aside, dir.real, path_base(index));
}

void aside_sweep(struct aside *aside)
{
	/* With a pointer or a config gone, the survey may find what that had kept from view. */
	for (int round = 0; round < ROUNDS_MAX; round++) {
		resolve_in_one_look(aside->policy);
		size_t recorded = aside->recorded;

		survey(aside);
		/* Configs go first: what only they named is then no longer listed, and stays. */
		strv_each(path, &aside->listed)
			if (ends_with(*path, "/config"))
				examine(aside, *path);
		if (aside->recorded != recorded)
			survey(aside);
		strv_each(path, &aside->listed) {
			examine(aside, *path);
			examine_worktree(aside, *path);
		}
		strv_each(index, &aside->indexes)
			examine_index(aside, *index);
		if (aside->recorded == recorded)
			break;
	}
}

void aside_finish(struct aside *aside)
{
	/* From here on, another jail's sweep answers for what this one left unlisted. */
	jail_times_add(aside->policy, aside->start);
	aside->ended = true;
	aside_sweep(aside);
	stand_ins_sync(aside->plan, aside->policy);
}

void aside_collect(const struct policy *policy, struct strv *names)
{
	auto_free char *given = path_join(policy->project_state, RECORDS_DIR);
	auto_free char *dir = realpath(given, NULL);
	auto_strv struct strv files = { 0 };

	if (dir)
		(void)resolve_list(dir, DT_REG, &files);
	strv_each(file, &files) {
		auto_buf struct buf text = { 0 };

		/* Any other name is that of a record still being written. */
		if (strlen(path_base(*file)) == (size_t)2 * SUFFIX_BYTES &&
		    file_read(AT_FDCWD, *file, &text, PATH_MAX) == 0 && unlink(*file) == 0)
			strv_push(names, buf_str(&text));
	}
}

char *aside_original(const char *name)
{
	size_t len = strlen(name), suffix = strlen(ASIDE_MARK) + (size_t)2 * SUFFIX_BYTES;

	return xstrndup(name, len > suffix ? len - suffix : len);
}
