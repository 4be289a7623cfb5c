/* Outside. Names and content are the jail's: they reach a terminal only through text_escape(). */
#include "run/checkpoint/change_report.h"

#include "base/mem.h"
#include "base/text.h"
#include "run/checkpoint/patch.h"

#define PATCHES_MAX 1000
#define FOLD_FROM 20 /* a directory that came or went with this many entries is one line */

static const char *const kinds[CHANGE_COUNT] = {
	[CHANGE_NONE] = "mode",		[CHANGE_TIME] = "mode",
	[CHANGE_MODE] = "mode",		[CHANGE_ADDED] = "added",
	[CHANGE_REMOVED] = "removed",	[CHANGE_MODIFIED] = "modified",
	[CHANGE_REPLACED] = "replaced", [CHANGE_UNKNOWN] = "unknown",
};

struct reason {
	const char *name, *text;
};

static const struct reason gaps[GAP_COUNT] = {
	[GAP_FILE_SIZE] = { "file_size", "larger than checkpoint.file_mb" },
	[GAP_TOTAL_SIZE] = { "total_size", "beyond checkpoint.total_mb" },
	[GAP_SPACE] = { "space", "too little free space for a copy" },
	[GAP_TIME] = { "time", "beyond checkpoint.seconds" },
	[GAP_FILES] = { "files", "beyond checkpoint.files" },
	[GAP_UNREADABLE] = { "unreadable", "not readable" },
	[GAP_CHANGING] = { "changing", "changed while it was read" },
	[GAP_MOUNT] = { "mount", "another filesystem" },
	[GAP_DEPTH] = { "depth", "nested too deeply" },
};

static const struct reason obstacles[] = {
	[OBSTACLE_NOT_COVERED] = { "not_covered", "the checkpoint does not cover it" },
	[OBSTACLE_OVERWRITTEN] = { "overwritten", "written in place; the old content is lost" },
	[OBSTACLE_UNCHECKED] = { "unchecked",
				 "its content may have changed, and cannot be compared" },
	[OBSTACLE_MOVED] = { "moved", "stays: it may be the only copy of what is not covered" },
	[OBSTACLE_NOT_SAVED] = { "not_saved", "stays: the undo could not keep a copy of it" },
	[OBSTACLE_SET_ASIDE] = { "set_aside", "put back; what was there is now sjail-kept-*" },
	[OBSTACLE_CHANGED_AGAIN] = { "changed_again", "stays: it changed during the undo" },
	[OBSTACLE_DAMAGED] = { "damaged", "its copy in the checkpoint is damaged or gone" },
	[OBSTACLE_ERRNO] = { "error", NULL },
};

static const char *type_of(const struct entry *entry)
{
	if (S_ISREG(entry->mode))
		return "file";
	return S_ISDIR(entry->mode) ? "directory" : S_ISLNK(entry->mode) ? "link" : "special";
}

static void add_side(struct json_object *item, const char *key, const struct manifest *manifest,
		     uint32_t index)
{
	const struct entry *entry = index == NO_ENTRY ? NULL : &manifest->v[index];
	auto_free char *mode = entry ? xasprintf("%04o", entry->mode & 07777) : NULL;
	struct json_object *side = entry ? json_object_new_object() : NULL;

	if (!entry)
		return;
	json_add_str(side, "type", type_of(entry));
	json_add_str(side, "mode", mode);
	json_add_int(side, "group", entry->gid);
	if (S_ISREG(entry->mode))
		json_add_int(side, "size", (int64_t)entry->size);
	if (S_ISLNK(entry->mode))
		json_add_text(side, "target", entry_target(manifest, index));
	json_object_object_add(item, key, side);
}

static struct json_object *describe(const struct changes *changes, const struct change *change,
				    const char *path)
{
	struct json_object *item = json_object_new_object();
	const struct entry *old = change->old == NO_ENTRY ? NULL : &changes->old->v[change->old];

	json_add_text(item, "path", path);
	json_add_str(item, "change", kinds[change->kind]);
	add_side(item, "before", changes->old, change->old);
	add_side(item, "after", changes->now, change->now);
	json_add_str(item, "obstacle", obstacles[change->obstacle].name);
	if (change->obstacle == OBSTACLE_ERRNO)
		json_add_text(item, "note", strerror(change->errnum));
	else if (change->obstacle)
		json_add_str(item, "note", obstacles[change->obstacle].text);
	else if (old && old->kept == KEPT_LINK && change->kind > CHANGE_MODE)
		json_add_str(item, "note", "kept by a hard link: only size and mtime are checked");
	else if (old && old->gap == GAP_CHANGING && change->kind > CHANGE_MODE)
		json_add_str(item, "note", "its copy was made while it changed");
	return item;
}

struct row {
	char *path;
	uint32_t place;
	bool in_git;
};

/* A directory's entries come straight after it, and git's own files last. */
static int by_path(const void *a, const void *b)
{
	const struct row *left = a, *right = b;
	const unsigned char *x = (unsigned char *)left->path, *y = (unsigned char *)right->path;

	if (left->in_git != right->in_git)
		return left->in_git - right->in_git;
	while (*x && *x == *y)
		x++, y++;
	return (*x == '/' ? 1 : 2 * *x) - (*y == '/' ? 1 : 2 * *y);
}

/* For each directory that came or went, how many entries did so with it. */
static uint32_t *count_beneath(const struct changes *changes)
{
	uint32_t *beneath = xcalloc(changes->n, sizeof(*beneath));

	for (uint32_t i = changes->n - 1; i > 0; i--) {
		const struct change *change = &changes->v[i];
		uint32_t parent = change_parent(changes, change);

		if (change->chosen && change->kind == changes->v[parent].kind &&
		    (change->kind == CHANGE_ADDED || change->kind == CHANGE_REMOVED))
			beneath[parent] += beneath[i] + 1;
	}
	return beneath;
}

static struct json_object *list_changes(const struct changes *changes, size_t limit, int options)
{
	auto_free uint32_t *beneath = count_beneath(changes);
	struct json_object *list = json_object_new_array();
	auto_free struct row *rows = NULL;
	size_t count = 0, patched = 0, folded_until = 0;
	bool patches = options & REPORT_PATCHES;

	for (uint32_t i = 0; i < changes->n; i++) {
		struct row row = { .place = i };

		if (!change_is_reported(&changes->v[i]))
			continue;
		row.path = change_path(changes, &changes->v[i]);
		row.in_git = starts_with(row.path, ".git/") || streq(row.path, ".git");
		*ARRAY_PUSH(rows, count) = row;
	}
	if (count)
		qsort(rows, count, sizeof(*rows), by_path);
	for (size_t i = 0; i < count; i++) {
		const struct change *change = &changes->v[rows[i].place];
		auto_free char *path = rows[i].path;
		struct json_object *item;

		if (i >= limit ||
		    (i < folded_until && (options & REPORT_FOLDED) && !change->obstacle))
			continue;
		item = describe(changes, change, path);
		if (beneath[rows[i].place])
			json_add_int(item, "entries", beneath[rows[i].place]);
		if (patches && i >= folded_until && patched < PATCHES_MAX)
			patched += patch_add(item, changes, change);
		else if (patches && i >= folded_until)
			json_add_bool(item, "patch_left_out", true);
		if (beneath[rows[i].place] >= FOLD_FROM && i >= folded_until)
			folded_until = i + 1 + beneath[rows[i].place];
		json_object_array_add(list, item);
	}
	return list;
}

struct json_object *report_changes(const struct changes *changes, size_t limit, int options)
{
	struct json_object *report = json_object_new_object(), *counts = json_object_new_object();
	int64_t of_kind[CHANGE_COUNT] = { 0 }, total = 0, stuck = 0;

	for (const struct change *change = changes->v; change < changes->v + changes->n; change++) {
		if (!change_is_reported(change))
			continue;
		of_kind[change->kind < CHANGE_MODE ? CHANGE_MODE : change->kind]++;
		total++;
		stuck += change->obstacle != OBSTACLE_NONE;
	}
	for (int kind = CHANGE_MODE; kind < CHANGE_COUNT; kind++)
		json_add_int(counts, kinds[kind], of_kind[kind]);
	json_add_int(report, "version", CHECKPOINT_VERSION);
	json_add_text(report, "checkpoint", changes->checkpoint->id);
	json_add_int(report, "time", changes->checkpoint->time);
	json_add_int(report, "total", total);
	json_add_int(report, "obstacles", stuck);
	json_object_object_add(report, "counts", counts);
	json_object_object_add(report, "changes", list_changes(changes, limit, options));
	report_gaps(report, changes->checkpoint, limit);
	return report;
}

void report_gaps(struct json_object *report, const struct checkpoint *checkpoint, size_t limit)
{
	struct json_object *list = json_object_new_array(), *outside = json_object_new_array();
	const struct manifest *manifest = &checkpoint->manifest;
	size_t count = 0;

	for (uint32_t i = 0; i < manifest->n; i++) {
		const struct entry *entry = &manifest->v[i];
		auto_free char *path = NULL;
		struct json_object *item;

		if (entry->gap <= GAP_LEFT_OUT || count++ >= limit)
			continue;
		item = json_object_new_object();
		path = entry_path(manifest, i);
		json_add_text(item, "path", path);
		json_add_str(item, "type", type_of(entry));
		json_add_str(item, "reason", gaps[entry->gap].name);
		json_add_str(item, "note", gaps[entry->gap].text);
		json_add_bool(item, "linked", entry->kept == KEPT_LINK);
		json_object_array_add(list, item);
	}
	strv_each(path, &checkpoint->outside)
		json_object_array_add(outside, json_new_text(*path));
	json_object_object_add(report, "not_covered", list);
	json_add_int(report, "not_covered_count", (int64_t)count);
	json_object_object_add(report, "outside", outside);
}

static struct json_object *item_at(struct json_object *report, const char *key, size_t index)
{
	struct json_object *list = json_get(report, key, json_type_array);

	return list && index < json_object_array_length(list) ?
		       json_object_array_get_idx(list, index) :
		       NULL;
}

static void format_detail(struct buf *out, struct json_object *item)
{
	struct json_object *before = json_get(item, "before", json_type_object);
	struct json_object *after = json_get(item, "after", json_type_object);
	struct json_object *shown = after ? after : before;

	if (streq(json_get_str(shown, "type"), "directory"))
		buf_add_char(out, '/');
	if (json_get_str(shown, "target")) {
		buf_add_str(out, " -> ");
		text_escape(out, json_get_str(shown, "target"));
	}
	if (!before || !after)
		return;
	if (!streq(json_get_str(before, "type"), json_get_str(after, "type")))
		buf_addf(out, " (was a %s)", json_get_str(before, "type"));
	else if (!streq(json_get_str(before, "mode"), json_get_str(after, "mode")))
		buf_addf(out, " (%s, was %s)", json_get_str(after, "mode"),
			 json_get_str(before, "mode"));
	else if (json_get_int(before, "group", 0) != json_get_int(after, "group", 0))
		buf_add_str(out, " (another group)");
}

void format_change_list(struct buf *out, struct json_object *report, bool only_obstacles)
{
	struct json_object *item;
	auto_free char *folded = NULL;

	for (size_t i = 0; (item = item_at(report, "changes", i)); i++) {
		int64_t entries = json_get_int(item, "entries", 0);
		const char *path = json_get_str(item, "path");
		bool inside = folded && starts_with(path, folded);

		if ((only_obstacles || inside) && !json_get_str(item, "obstacle"))
			continue;
		buf_addf(out, "  %-9s", json_get_str(item, "change"));
		text_escape(out, json_get_str(item, "path"));
		format_detail(out, item);
		if (entries >= FOLD_FROM && !inside) {
			buf_addf(out, " (with %lld entries)", (long long)entries);
			str_replace(&folded, xasprintf("%s/", path));
		}
		if (json_get_str(item, "note"))
			buf_addf(out, " [%s]", json_get_str(item, "note"));
		buf_add_char(out, '\n');
	}
}

void format_change_counts(struct buf *out, struct json_object *report)
{
	struct json_object *counts = json_get(report, "counts", json_type_object);
	const char *separator = "";

	for (int kind = CHANGE_MODE + 1; kind <= CHANGE_COUNT; kind++) {
		const char *name = kinds[kind < CHANGE_COUNT ? kind : CHANGE_MODE];
		long long count = json_get_int(counts, name, 0);

		if (!count)
			continue;
		buf_addf(out, "%s%lld %s%s", separator, count,
			 kind < CHANGE_COUNT ? "" : "with another ", name);
		separator = ", ";
	}
	if (!separator[0])
		buf_add_str(out, "no changes");
}

/* Tabs and the ends of lines stay. */
static void format_lines(struct buf *out, const char *text)
{
	while (*text) {
		size_t length = strcspn(text, "\t\n");
		auto_free char *piece = xstrndup(text, length);

		text_escape(out, piece);
		text += length;
		if (*text)
			buf_add_char(out, *text++);
	}
}

void format_patches(struct buf *out, struct json_object *report)
{
	struct json_object *item;
	bool left_out = false;

	for (size_t i = 0; (item = item_at(report, "changes", i)); i++) {
		left_out |= json_get_bool(item, "patch_left_out");
		if (!json_get_str(item, "patch"))
			continue;
		buf_add_str(out, "\n--- a/");
		text_escape(out, json_get_str(item, "path"));
		buf_add_str(out, "\n+++ b/");
		text_escape(out, json_get_str(item, "path"));
		buf_add_char(out, '\n');
		format_lines(out, json_get_str(item, "patch"));
	}
	if (left_out)
		buf_addf(out, "\nOnly %d files' lines are shown. For others: sjail --diff PATH\n",
			 PATCHES_MAX);
}

void format_gaps(struct buf *out, struct json_object *report)
{
	long long count = json_get_int(report, "not_covered_count", 0), shown = 0;
	struct json_object *item;

	for (; (item = item_at(report, "not_covered", (size_t)shown)); shown++) {
		buf_add_str(out, "  ");
		text_escape(out, json_get_str(item, "path"));
		buf_addf(out, "%s: %s%s\n",
			 streq(json_get_str(item, "type"), "directory") ? "/" : "",
			 json_get_str(item, "note"),
			 json_get_bool(item, "linked") ?
				 "; safe from deletion, but not from being overwritten" :
				 "");
	}
	if (count > shown)
		buf_addf(out, "  and %lld more, which `sjail --diff` lists\n", count - shown);
	for (size_t i = 0; (item = item_at(report, "outside", i)); i++) {
		buf_add_str(out, "  ");
		text_escape(out, json_as_str(item));
		buf_add_str(out, ": writable, but outside the checkpoint\n");
	}
}
