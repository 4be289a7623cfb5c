/* Outside. A jail can set a file's size and mtime as it likes, so only its ctime spares a read. */
#include "run/checkpoint/changes.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

struct by_inode {
	uint64_t inode;
	uint32_t index;
};

void changes_free(struct changes *changes)
{
	free(changes->v);
	free(changes->of_now);
}

char *change_path(const struct changes *changes, const struct change *change)
{
	return change->old == NO_ENTRY ? entry_path(changes->now, change->now) :
					 entry_path(changes->old, change->old);
}

uint32_t change_parent(const struct changes *changes, const struct change *change)
{
	return change->old == NO_ENTRY ? changes->of_now[changes->now->v[change->now].parent] :
					 changes->old->v[change->old].parent;
}

static enum change_kind compare_content(const struct changes *changes, const struct change *change,
					const struct scan *scan, struct cursor *cursor)
{
	const struct entry *old = &changes->old->v[change->old],
			   *now = &changes->now->v[change->now];
	bool has_copy = old->kept == KEPT_COPY || old->kept == KEPT_CLONE;
	auto_fd int fd = -1, reader = -1;
	long long spent;

	if (entry_looks_same(old, now) && old->ctime_ns == now->ctime_ns &&
	    !(has_copy && (old->flags & ENTRY_RECENT)))
		return CHANGE_NONE;
	if (!has_copy && entry_looks_same(old, now))
		return CHANGE_UNKNOWN;
	if (!has_copy || old->size != now->size)
		return CHANGE_MODIFIED;
	if (!old->size)
		return CHANGE_NONE;
	spent = progress_step(scan->progress, change->old, "files compared");
	if (scan->ms >= 0 && spent > 2 * scan->ms)
		return CHANGE_UNKNOWN;
	fd = cursor_open(cursor, change->now);
	reader = fd < 0 ? -1 : reopen_to_read(fd, scan->open_up);
	/* Opening it up has changed its ctime. */
	if (reader >= 0 && !(now->mode & S_IRUSR))
		(void)entry_stat(&changes->now->v[change->now], fd, "");
	if (reader < 0)
		return scan->open_up ? CHANGE_MODIFIED : CHANGE_UNKNOWN;
	return blobs_match(changes->blobs, old, reader) ? CHANGE_NONE : CHANGE_MODIFIED;
}

static enum change_kind compare_pair(const struct changes *changes, const struct change *change,
				     const struct scan *scan, struct cursor *cursor)
{
	const struct entry *old = &changes->old->v[change->old],
			   *now = &changes->now->v[change->now];
	enum change_kind kind = CHANGE_NONE;

	if ((old->mode & S_IFMT) != (now->mode & S_IFMT))
		return CHANGE_REPLACED;
	if (S_ISREG(old->mode))
		kind = compare_content(changes, change, scan, cursor);
	else if (S_ISLNK(old->mode) && !streq(entry_target(changes->old, change->old),
					      entry_target(changes->now, change->now)))
		kind = CHANGE_MODIFIED;
	else if (S_ISDIR(old->mode) && now->gap && !old->gap)
		kind = CHANGE_UNKNOWN;
	else if (S_ISDIR(old->mode) && old->gap &&
		 (old->inode != now->inode || old->mtime != now->mtime ||
		  old->mtime_ns != now->mtime_ns))
		return CHANGE_UNKNOWN;
	if (kind)
		return kind;
	if (old->mode != now->mode || old->gid != now->gid)
		kind = CHANGE_MODE;
	else if (old->mtime != now->mtime || old->mtime_ns != now->mtime_ns)
		kind = CHANGE_TIME;
	/* A chmod would reach the other names of a file that the jail linked here, maybe outside.
	 */
	return kind && old->inode != now->inode && (now->flags & ENTRY_SHARED) ? CHANGE_MODIFIED :
										 kind;
}

static bool is_left_out(const struct manifest *manifest, uint32_t index)
{
	return index != NO_ENTRY && manifest->v[index].gap == GAP_LEFT_OUT;
}

static void compare_old(struct changes *changes, const struct scan *scan)
{
	auto_free uint32_t *twins = manifest_pair(changes->old, changes->now);
	auto_cursor struct cursor cursor = CURSOR(changes->root, changes->now);

	for (uint32_t i = 0; i < changes->old->n; i++) {
		struct change *change = &changes->v[changes->n++];
		const struct change *parent = &changes->v[changes->old->v[i].parent];
		const struct entry *around;

		*change = (struct change){ .old = i, .now = twins[i], .group = i, .chosen = true };
		around = parent->now == NO_ENTRY ? NULL : &changes->now->v[parent->now];
		if (twins[i] != NO_ENTRY)
			changes->of_now[twins[i]] = i;
		if (is_left_out(changes->old, i) || is_left_out(changes->now, twins[i]))
			change->chosen = false;
		else if (twins[i] != NO_ENTRY)
			change->kind = (uint8_t)compare_pair(changes, change, scan, &cursor);
		/* In a directory that could not be listed now, it may well be there. */
		else if (around ? !S_ISDIR(around->mode) || !around->gap : parent->kind)
			change->kind = CHANGE_REMOVED;
	}
}

static void find_added(struct changes *changes)
{
	for (uint32_t i = 1; i < changes->now->n; i++) {
		uint32_t around = changes->of_now[changes->now->v[i].parent];
		const struct change *parent = around == NO_ENTRY ? NULL : &changes->v[around];

		if (changes->of_now[i] != NO_ENTRY || !parent || is_left_out(changes->now, i))
			continue;
		/* In a directory that could not be listed then, it may well have been there. */
		if (parent->old != NO_ENTRY && parent->kind != CHANGE_REPLACED &&
		    changes->old->v[parent->old].gap)
			continue;
		changes->of_now[i] = changes->n;
		changes->v[changes->n++] = (struct change){
			.old = NO_ENTRY, .now = i, .kind = CHANGE_ADDED, .chosen = true
		};
	}
}

static int by_inode_then_index(const void *a, const void *b)
{
	const struct by_inode *left = a, *right = b;
	int side = compare_ids(a, b);

	return side ? side : (left->index > right->index) - (left->index < right->index);
}

/* Sets @first[i], for each old entry i that shares a file, to the first that shares it. */
static void find_groups(const struct changes *changes, bool now, bool only_present, uint32_t *first)
{
	auto_free struct by_inode *files = xcalloc(changes->old->n, sizeof(*files));
	size_t count = 0;

	for (uint32_t i = 0; i < changes->old->n; i++) {
		const struct change *change = &changes->v[i];
		const struct entry *entry;

		first[i] = i;
		if (only_present && (change->now == NO_ENTRY || change->kind > CHANGE_MODE))
			continue;
		entry = now ? &changes->now->v[change->now] : &changes->old->v[i];
		if (change->chosen && S_ISREG(entry->mode) && (entry->flags & ENTRY_SHARED))
			files[count++] = (struct by_inode){ entry->inode, i };
	}
	qsort(files, count, sizeof(*files), by_inode_then_index);
	for (size_t i = 1; i < count; i++)
		if (files[i].inode == files[i - 1].inode)
			first[files[i].index] = first[files[i - 1].index];
}

static void compare_groups(struct changes *changes)
{
	auto_free uint32_t *then = xcalloc(changes->old->n, sizeof(*then));
	auto_free uint32_t *now = xcalloc(changes->old->n, sizeof(*now));

	find_groups(changes, false, true, then);
	find_groups(changes, true, true, now);
	for (uint32_t i = 0; i < changes->old->n; i++)
		if (then[i] != now[i])
			changes->v[i].kind = CHANGE_MODIFIED;
	find_groups(changes, false, false, then);
	for (uint32_t i = 0; i < changes->old->n; i++)
		changes->v[i].group = then[i];
}

static enum obstacle find_obstacle(const struct changes *changes, const struct change *change)
{
	const struct entry *old = &changes->old->v[change->old];
	struct entry kept = { 0 };

	if (change->kind == CHANGE_UNKNOWN)
		return OBSTACLE_UNCHECKED;
	if (change->kind <= CHANGE_MODE || !old->gap || old->kept == KEPT_COPY ||
	    old->kept == KEPT_CLONE)
		return OBSTACLE_NONE;
	if (old->kept != KEPT_LINK)
		return OBSTACLE_NOT_COVERED;
	if (entry_stat(&kept, changes->blobs->dir, blob_name(old->blob).text) < 0)
		return OBSTACLE_DAMAGED;
	return entry_looks_same(old, &kept) ? OBSTACLE_NONE : OBSTACLE_OVERWRITTEN;
}

/* What the jail has renamed looks new. If it is not covered, it is the only copy. */
static void find_moved(struct changes *changes)
{
	auto_free struct by_inode *lost = xcalloc(changes->old->n, sizeof(*lost));
	size_t count = 0;

	for (uint32_t i = 0; i < changes->old->n; i++) {
		const struct change *change = &changes->v[i];
		uint64_t inode = changes->old->v[i].inode;

		if ((change->obstacle == OBSTACLE_NOT_COVERED || change->kind == CHANGE_UNKNOWN ||
		     !change->chosen) &&
		    (change->now == NO_ENTRY || changes->now->v[change->now].inode != inode))
			lost[count++] = (struct by_inode){ inode, i };
	}
	qsort(lost, count, sizeof(*lost), compare_ids);
	for (uint32_t i = 1; count && i < changes->now->n; i++) {
		const struct entry *now = &changes->now->v[i];
		const struct by_inode *found =
			bsearch(&now->inode, lost, count, sizeof(*lost), compare_ids);
		const struct entry *old = found ? &changes->old->v[found->index] : NULL;

		if (changes->of_now[i] == NO_ENTRY ||
		    changes->v[changes->of_now[i]].kind <= CHANGE_MODE)
			continue;
		if ((old && S_ISDIR(old->mode) && S_ISDIR(now->mode)) ||
		    (old && entry_looks_same(old, now)) ||
		    changes->v[changes->of_now[now->parent]].obstacle == OBSTACLE_MOVED)
			changes->v[changes->of_now[i]].obstacle = OBSTACLE_MOVED;
	}
}

void changes_find(struct changes *changes, struct archive *archive,
		  const struct checkpoint *checkpoint, struct manifest *now, struct scan scan)
{
	*changes = (struct changes){ .root = scan.root,
				     .blobs = &archive->blobs,
				     .checkpoint = checkpoint,
				     .old = &checkpoint->manifest,
				     .now = now };
	scan.left_out = &checkpoint->left_out;
	scan.within = changes->old;
	scan_project(now, &scan);
	changes->v = xcalloc((size_t)changes->old->n + now->n, sizeof(*changes->v));
	changes->of_now = xcalloc(now->n, sizeof(*changes->of_now));
	memset(changes->of_now, 0xff, now->n * sizeof(*changes->of_now));
	compare_old(changes, &scan);
	find_added(changes);
	compare_groups(changes);
	for (uint32_t i = 0; i < changes->old->n; i++)
		changes->v[i].obstacle = (uint8_t)find_obstacle(changes, &changes->v[i]);
	find_moved(changes);
}

static int find_named(const struct changes *changes, const char *path, bool *named, struct err *err)
{
	uint32_t place = manifest_find_path(changes->old, path);
	uint32_t now = manifest_find_path(changes->now, path);

	if (place == NO_ENTRY && now != NO_ENTRY)
		place = changes->of_now[now];
	if (place == NO_ENTRY || !changes->v[place].chosen) {
		err_set(err, "the checkpoint does not cover %s, or there is no such file", path);
		return err_remedy(err,
				  "`sjail --diff` lists what changed, and what is not covered");
	}
	named[place] = true;
	return 0;
}

int changes_choose(struct changes *changes, const struct strv *paths, struct err *err)
{
	auto_free bool *named = xcalloc(changes->n, sizeof(*named));

	strv_each(path, paths)
		if (find_named(changes, *path, named, err) < 0)
			return -1;
	if (!paths->n)
		return 0;
	for (uint32_t i = 1; i < changes->n; i++)
		named[i] |= named[change_parent(changes, &changes->v[i])];
	for (uint32_t i = changes->old->n - 1; i > 0; i--) {
		uint32_t around = changes->old->v[i].parent;
		enum change_kind kind = changes->v[around].kind;

		named[around] |= named[i] && (kind == CHANGE_REMOVED || kind == CHANGE_REPLACED);
	}
	for (uint32_t i = 0; i < changes->n; i++)
		changes->v[i].chosen &= named[i];
	return 0;
}
