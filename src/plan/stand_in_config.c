/*
 * Runs outside the jail. A three-way merge of git's config: the real file, the jail's copy, and the
 * real file as it was at the last merge. No text of the jail's reaches the real file: git parses
 * the copy, harmless.c judges each name and value, and git writes those that pass.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/git_tool.h"
#include "plan/gitconfig.h"
#include "plan/harmless.h"
#include "plan/stand_ins.h"
#include "policy/audit.h"
#include "policy/state.h"

#define EDITS_MAX 2048 /* values written by one merge; each is a run of git */
#define LOCK_TRIES 50
#define LOCK_PAUSE_MS 10
#define ABANDONED_SECONDS 10

struct merge {
	const struct stand_in *copy;
	struct buf base_text, real_text, own_text;
	struct json_object *base, *real, *own; /* see git_tool_list() */
	struct json_object *merged;	       /* what @real becomes */
	struct strv edited;		       /* the names in which the two differ */
	size_t edits;
};

static void merge_free(struct merge *merge)
{
	buf_free(&merge->base_text);
	buf_free(&merge->real_text);
	buf_free(&merge->own_text);
	json_object_put(merge->base);
	json_object_put(merge->real);
	json_object_put(merge->own);
	json_object_put(merge->merged);
	strv_free(&merge->edited);
}

static int read_text(int dir, const char *path, struct buf *text)
{
	auto_fd int fd = file_open_nolinks(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return -1;
	return buf_read_all(text, fd, GITCONFIG_MAX);
}

static bool is_same_text(const struct buf *a, const struct buf *b)
{
	return a->len == b->len && memcmp(buf_str(a), buf_str(b), a->len) == 0;
}

static char *digest_of(const struct buf *real, const struct buf *own)
{
	auto_free char *both =
		xasprintf("%zu %zu %s%s", real->len, own->len, buf_str(real), buf_str(own));

	return state_hash(both);
}

char *stand_in_config_digest(const struct stand_in *copy)
{
	auto_buf struct buf real = { 0 };
	auto_buf struct buf own = { 0 };

	if (read_text(AT_FDCWD, copy->path, &real) < 0)
		return NULL;
	return read_text(copy->copies, copy->name, &own) < 0 ? xstrdup("no copy") :
							       digest_of(&real, &own);
}

/* Takes git's own lock on a file, @name in @dir. */
static int take_lock(int dir, const char *name)
{
	int fd = -1;

	for (int i = 0; fd < 0 && i < LOCK_TRIES; i++) {
		fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd < 0 && (errno != EEXIST || poll(NULL, 0, LOCK_PAUSE_MS) < 0))
			break;
	}
	return fd;
}

/* Replaces the copy with @text, if it is still as @merge read it, or @anyway. */
static int write_copy(struct merge *merge, const struct buf *text, bool anyway)
{
	const struct stand_in *copy = merge->copy;
	auto_free char *name = xasprintf("%s.lock", copy->name);
	auto_buf struct buf now = { 0 };
	auto_fd int lock = -1;
	struct stat st;

	if (fstatat(copy->copies, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    time(NULL) - st.st_ctime > ABANDONED_SECONDS)
		(void)file_remove_tree(copy->copies, name);
	if ((lock = take_lock(copy->copies, name)) < 0)
		return -1;
	(void)read_text(copy->copies, copy->name, &now);
	if ((!anyway && !is_same_text(&now, &merge->own_text)) ||
	    fd_write_all(lock, buf_str(text), text->len) < 0 || close(take_fd(&lock)) < 0 ||
	    renameat(copy->copies, name, copy->copies, copy->name) < 0) {
		(void)unlinkat(copy->copies, name, 0);
		return -1;
	}
	buf_free(&merge->own_text);
	buf_add(&merge->own_text, buf_str(text), text->len);
	return 0;
}

/* So that a merge is not reported as someone's change to a protected file. */
static void note_write(struct json_object *entry, const struct stat *before,
		       const struct stat *after)
{
	auto_free char *old = stand_in_mark(before);
	auto_free char *now = stand_in_mark(after);
	const char *written = json_get_str(entry, "written");

	if (!written || !streq(written, old))
		json_add_str(entry, "replaced", old);
	json_add_str(entry, "written", now);
}

/*
 * In place, because a rename would detach the mount that protects the file, in every running jail
 * and at a moment of the jail's choice. Blank lines go first: they secure the space, and leave no
 * tail of the old text for a reader to find.
 */
static int overwrite(struct merge *merge, int fd, const struct buf *text)
{
	auto_buf struct buf now = { 0 };
	auto_buf struct buf padded = { 0 };
	struct stat before, after;

	if (fstat(fd, &before) < 0 || !S_ISREG(before.st_mode) || before.st_nlink != 1 ||
	    buf_read_all(&now, fd, GITCONFIG_MAX) < 0 || !is_same_text(&now, &merge->real_text))
		return -1;
	while (now.len + padded.len < text->len)
		buf_add_char(&padded, '\n');
	if (fd_write_all(fd, buf_str(&padded), padded.len) < 0 || fsync(fd) < 0)
		return -1;
	buf_free(&padded);
	buf_add(&padded, buf_str(text), text->len);
	while (padded.len < now.len)
		buf_add_char(&padded, '\n');
	if (pwrite(fd, buf_str(&padded), padded.len, 0) != (ssize_t)padded.len ||
	    ftruncate(fd, (off_t)text->len) < 0 || fsync(fd) < 0 || fstat(fd, &after) < 0)
		return -1;
	note_write(merge->copy->entry, &before, &after);
	return 0;
}

static int write_real(struct merge *merge, const struct buf *text)
{
	auto_free char *parent = path_parent(merge->copy->path);
	const char *name = path_base(merge->copy->path);
	auto_free char *lock_name = xasprintf("%s.lock", name);
	auto_fd int dir = file_open_nolinks(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0);
	auto_fd int lock = dir < 0 ? -1 : take_lock(dir, lock_name);
	auto_fd int fd = -1;
	int result;

	if (lock < 0)
		return -1;
	fd_release(&lock);
	fd = file_open_nolinks(dir, name, O_RDWR | O_NONBLOCK | O_NOCTTY, 0);
	result = fd < 0 ? -1 : overwrite(merge, fd, text);
	(void)unlinkat(dir, lock_name, 0);
	return result;
}

static struct json_object *values_of(struct json_object *settings, const char *name)
{
	return json_get(settings, name, json_type_array);
}

static bool differs(struct json_object *a, struct json_object *b, const char *name)
{
	return !json_object_equal(values_of(a, name), values_of(b, name));
}

static void assign(struct json_object *to, struct json_object *from, const char *name)
{
	if (values_of(from, name))
		json_object_object_add(to, name, json_object_get(values_of(from, name)));
	else
		json_object_object_del(to, name);
}

/* Appends each name whose values in @a and @b differ. */
static void list_differences(struct json_object *a, struct json_object *b, struct strv *names)
{
	json_object_object_foreach(a, name, values)
		if (!json_object_equal(values, values_of(b, name)))
			strv_push(names, name);
	json_object_object_foreach(b, other, other_values)
		if (other_values && !values_of(a, other))
			strv_push(names, other);
}

/* The set called @list in @entry, which is made if need be. */
static struct json_object *set_of(struct json_object *entry, const char *list)
{
	if (!json_get(entry, list, json_type_object))
		json_object_object_add(entry, list, json_object_new_object());
	return json_get(entry, list, json_type_object);
}

/* Each round goes by what the earlier ones left: a remote comes before its uses, and goes after. */
static void choose_edits(struct merge *merge)
{
	struct harmless_change change = { merge->copy->policy, merge->merged, merge->own,
					  set_of(merge->copy->entry, "added") };

	for (int round = 0; round < 3; round++) {
		auto_strv struct strv names = { 0 };

		list_differences(merge->own, merge->merged, &names);
		strv_each(name, &names) {
			struct json_object *values = values_of(merge->own, *name);
			size_t cost = values ? json_object_array_length(values) : 1;

			if (merge->edits + cost > EDITS_MAX || !harmless_to_merge(&change, *name))
				continue;
			merge->edits += cost;
			assign(merge->merged, merge->own, *name);
			strv_push(&merge->edited, *name);
		}
	}
}

static void record_edits(const struct merge *merge)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct json_object *entry = merge->copy->entry, *names = json_object_new_array();
	struct harmless_change change = { merge->copy->policy, merge->merged, merge->own,
					  set_of(entry, "added") };
	struct err ignored;

	strv_each(name, &merge->edited) {
		json_object_array_add(names, json_new_text(*name));
		if (!ends_with(*name, ".url") && !ends_with(*name, ".pushurl"))
			continue;
		if (!values_of(merge->merged, *name) && ends_with(*name, ".url"))
			json_object_object_del(set_of(entry, "added"), *name);
		else if (values_of(merge->real, *name) || ends_with(*name, ".pushurl"))
			json_add_bool(set_of(entry, "redirected"), *name, true);
		else
			json_add_bool(set_of(entry, "added"), *name, true);
	}
	strv_each(name, &merge->edited)
		if (harmless_diverts(&change, *name))
			json_add_bool(set_of(entry, "redirected"), *name, true);
	json_add_text(fields, "path", merge->copy->path);
	json_object_object_add(fields, "settings", names);
	(void)audit_write(merge->copy->policy, "git-config", fields, &ignored);
}

/* Git edits a file of sjail's, and must then read in it exactly what was judged. */
static int edit_real(struct merge *merge)
{
	auto_free char *id = text_random_hex(6);
	auto_free char *file = xasprintf("%s/edit-%s", merge->copy->kept, id);
	auto_json struct json_object *found = NULL;
	auto_buf struct buf text = { 0 };
	int result = file_replace(AT_FDCWD, file, buf_str(&merge->real_text), merge->real_text.len,
				  0600);

	for (size_t i = 0; result == 0 && i < merge->edited.n; i++)
		result = git_tool_set(file, merge->edited.v[i],
				      values_of(merge->merged, merge->edited.v[i]));
	if (result == 0 && file_read(AT_FDCWD, file, &text, GITCONFIG_MAX) == 0)
		found = git_tool_list(&text);
	(void)unlink(file);
	if (!json_object_equal(found, merge->merged) || write_real(merge, &text) < 0)
		return -1;
	record_edits(merge);
	buf_free(&merge->real_text);
	buf_add(&merge->real_text, buf_str(&text), text.len);
	return 0;
}

static void find_held(const struct merge *merge, struct json_object *real)
{
	auto_strv struct strv names = { 0 };

	list_differences(merge->own, real, &names);
	strv_each(name, &names) {
		struct json_object *values = values_of(merge->own, *name);
		auto_free char *mark = state_hash(values ? json_text(values) : "");

		json_add_str(merge->copy->held, *name, mark);
	}
}

/* Where both have changed a setting, the user's change stands. */
static int carry_in(struct merge *merge)
{
	auto_strv struct strv names = { 0 };
	auto_buf struct buf text = { 0 };
	bool changed = false;

	list_differences(merge->real, merge->base, &names);
	strv_each(name, &names) {
		changed |= differs(merge->own, merge->real, *name);
		assign(merge->own, merge->real, *name);
		json_object_object_del(set_of(merge->copy->entry, "added"), *name);
	}
	if (!changed)
		return 0;
	gitconfig_write_list(&text, merge->own);
	return write_copy(merge, &text, false);
}

/* Returns 0 if the copy has all of the user's changes. Sets *@finished if nothing is left to try.
 */
static int merge_both(struct merge *merge, bool *finished)
{
	merge->base = git_tool_list(&merge->base_text);
	merge->real = git_tool_list(&merge->real_text);
	merge->own = git_tool_list(&merge->own_text);
	if (!merge->real || !merge->own) {
		json_add_str(merge->copy->held, "(all of it: /usr/bin/git could not read it)", "");
		return -1;
	}
	if (!merge->base)
		merge->base = json_object_new_object();
	if (carry_in(merge) < 0)
		return -1;
	merge->merged = json_object_new_object();
	json_object_object_foreach(merge->real, name, values)
		json_object_object_add(merge->merged, name, json_object_get(values));
	choose_edits(merge);
	*finished = !merge->edited.n || edit_real(merge) == 0;
	find_held(merge, *finished ? merge->merged : merge->real);
	return 0;
}

int stand_in_config_sync(const struct stand_in *copy, char **digest)
{
	__attribute__((cleanup(merge_free))) struct merge merge = { .copy = copy };
	auto_free char *base = path_join(copy->kept, copy->name);
	bool finished = true, missing;
	int result = 0;
	struct stat st;

	if (read_text(AT_FDCWD, copy->path, &merge.real_text) < 0)
		return -1;
	/* A copy that the jail removed asks for no change. Nor does one with nothing to compare. */
	missing = file_read(AT_FDCWD, base, &merge.base_text, GITCONFIG_MAX) < 0 ||
		  fstatat(copy->copies, copy->name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		  !S_ISREG(st.st_mode);
	if (missing) {
		if (fstatat(copy->copies, copy->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISDIR(st.st_mode))
			(void)file_remove_tree(copy->copies, copy->name);
		result = write_copy(&merge, &merge.real_text, true);
	} else if (read_text(copy->copies, copy->name, &merge.own_text) < 0) {
		json_add_str(copy->held, "(all of it: the copy is closed, or over 1 MiB)", "");
		return -1;
	} else if (is_same_text(&merge.own_text, &merge.base_text)) {
		if (!is_same_text(&merge.own_text, &merge.real_text))
			result = write_copy(&merge, &merge.real_text, false);
	} else {
		result = merge_both(&merge, &finished);
	}
	if (result < 0 ||
	    file_replace(AT_FDCWD, base, buf_str(&merge.real_text), merge.real_text.len, 0600) < 0)
		return -1;
	*digest = digest_of(&merge.real_text, &merge.own_text);
	return finished ? 0 : -1;
}
