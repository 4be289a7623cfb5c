/*
 * Automounts beneath the trees that a jail sees. A jail must never touch a trigger: without the
 * host's later mounts it would ask for ever, and keep everyone else waiting; with them it would get
 * a read-only tree's mounts writable. So sjail triggers them here, outside, and binds the results.
 * A tmpfs takes the place of each trigger that is left.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/mount_table.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"

/* For one start. Every node of a job asks the servers for these. */
#define TRIGGERS_MAX 32
#define MAP_BYTES_MAX (1U << 20)

struct automounts {
	struct draft *draft;
	struct mount_table table;
	struct strv done;
	size_t triggers;
};

/* What the steps for an automount take over from the tree around it. */
struct tree_traits {
	char *why;
	unsigned int flags;
	enum layer layer;
};

static void automounts_free(struct automounts *all)
{
	mount_table_free(&all->table);
	strv_free(&all->done);
}

static bool is_mounted(const struct automounts *all, const char *path)
{
	const struct mount_row *row = mount_table_at(&all->table, path);

	return row && !streq(row->type, "autofs");
}

/* Mounts @path if need be, and shows it. */
static bool show(struct automounts *all, const char *path, const struct tree_traits *tree)
{
	char text[PATH_MAX] = { 0 };
	struct plan_mount *mount;
	struct stat st;

	all->triggers += !is_mounted(all, path);
	if (resolve_exact(path, &st) == 0) {
		mount = draft_bind(all->draft, path, &st, path, tree->why);
		mount->flags = tree->flags | MOUNT_OPTIONAL;
		mount->layer = tree->layer;
		return true;
	}
	/* The automounter makes a link where the directory is on this host. */
	if (readlink(path, text, sizeof(text) - 1) <= 0)
		return false;
	draft_symlink(all->draft, path, text, "a link on the host");
	return true;
}

static void add_key(struct strv *keys, const char *dir, const char *name)
{
	auto_free char *path = path_join(dir, name);

	if (!streq(name, ".") && !streq(name, "..") && !strv_has(keys, path))
		strv_push(keys, path);
}

/* Returns false if the map may have more keys: it is a program, in LDAP, or has a wildcard. */
static bool read_map(const struct mount_row *row, struct strv *keys)
{
	auto_free char *file = path_join("/etc", row->source);
	auto_buf struct buf text = { 0 };
	bool complete = true, continued = false;
	char *line;

	if (access(file, X_OK) == 0 || file_read(AT_FDCWD, file, &text, MAP_BYTES_MAX) < 0)
		return false;
	for (char *rest = text.data; (line = strsep(&rest, "\n"));) {
		bool starts_entry = !continued;

		continued = ends_with(line, "\\");
		line += strspn(line, " \t");
		line[strcspn(line, " \t")] = '\0';
		if (!starts_entry || !line[0] || line[0] == '#')
			continue;
		if (line[0] == '+' || strpbrk(line, "*/\"\\"))
			complete = false;
		else
			add_key(keys, row->point, line);
	}
	return complete;
}

/* Returns whether all that the indirect map @row can mount is shown. */
static bool show_keys(struct automounts *all, const struct mount_row *row,
		      const struct tree_traits *tree)
{
	auto_strv struct strv keys = { 0 };
	bool complete = read_map(row, &keys), affordable;
	DIR *stream = opendir(row->point);
	const struct dirent *entry;
	size_t waiting = 0;

	while (stream && (entry = readdir(stream)))
		add_key(&keys, row->point, entry->d_name);
	if (stream)
		closedir(stream);
	strv_each(key, &keys)
		waiting += !is_mounted(all, *key);
	affordable = all->triggers + waiting <= TRIGGERS_MAX;
	strv_each(key, &keys)
		if (!draft_find(all->draft, *key))
			complete &= (affordable || is_mounted(all, *key)) && show(all, *key, tree);
	return complete;
}

static void replace_trigger(struct automounts *all, const struct mount_row *row)
{
	const struct plan_mount *around = plan_mount_at(all->draft->plan, row->point);
	auto_free char *why = xstrdup(around->why);
	const struct tree_traits tree = { why, around->flags & MOUNT_WRITABLE, around->layer };
	bool indirect = strstr(row->options, "indirect"), complete = false;
	auto_free char *absent =
		xasprintf("%s automount needs %s %s%s", indirect ? "a further" : "an",
			  tree.flags ? "--rw" : "--ro", row->point, indirect ? "/NAME" : "");
	struct plan_mount *mount;

	if (indirect)
		complete = show_keys(all, row, &tree);
	else if (streq(around->dest, row->point) ||
		 ((all->triggers < TRIGGERS_MAX || is_mounted(all, row->point)) &&
		  show(all, row->point, &tree)))
		return;
	mount = draft_put(all->draft, MOUNT_TMPFS, row->point,
			  complete ? "made of automounts" : absent);
	mount->flags = MOUNT_AUTOMOUNTS | (complete ? 0 : MOUNT_INCOMPLETE);
	mount->mode = 0755;
}

int draft_automounts(struct draft *draft, struct err *err)
{
	__attribute__((cleanup(automounts_free))) struct automounts all = { .draft = draft };
	size_t done;

	/* What gets mounted may hold triggers of its own. */
	do {
		done = all.done.n;
		if (mount_table_read_own(&all.table) < 0)
			return err_errno(err, "cannot list this host's mounts");
		for (size_t i = 0; i < all.table.count; i++) {
			const struct mount_row *row = &all.table.rows[i];

			if (!streq(row->type, "autofs") || strv_has(&all.done, row->point) ||
			    !plan_shows_host(plan_mount_at(draft->plan, row->point)))
				continue;
			strv_push(&all.done, row->point);
			replace_trigger(&all, row);
		}
	} while (all.done.n > done);
	return 0;
}
