/*
 * Outside, on files that a jail may be writing meanwhile. Each is opened once, without following a
 * link, and judged by its descriptor. Content is shared only after a comparison of every byte.
 */
#include "run/checkpoint/capture.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/mem.h"
#include "run/checkpoint/scan.h"

#define TRIES 3	  /* at a file that changes while it is read */
#define PROBES 16 /* in the table of content, so that a jail's collisions cost little */
#define SMALL_PACK (64U << 10)

/* An earlier manifest, and how much of each of its blobs can be used again. */
struct earlier {
	const struct manifest *manifest;
	uint64_t *usable;
};

struct keeper {
	const struct capture *capture;
	struct manifest *manifest;
	struct cursor cursor;
	struct earlier earlier[2];
	const struct entry **table; /* what is kept already, by checksum or, for a link, by inode */
	size_t table_size;
	uint64_t held, room, done;
	bool cannot_clone, cannot_link;
};

static void keeper_free(struct keeper *keeper)
{
	cursor_close(&keeper->cursor);
	free(keeper->earlier[0].usable);
	free(keeper->earlier[1].usable);
	free((void *)keeper->table);
}

static uint64_t *usable_of(const struct earlier *earlier, const struct entry *entry)
{
	const struct manifest *manifest = earlier->manifest;
	const uint64_t *found = bsearch(&entry->blob, manifest->blobs, manifest->blob_count,
					sizeof(uint64_t), compare_ids);

	return &earlier->usable[found ? found - manifest->blobs : manifest->blob_count];
}

/* A purge may have taken a blob. And a pack that is mostly dead is let go, so that it can expire.
 */
static void check_blobs(struct earlier *earlier, const struct manifest *manifest, int dir)
{
	earlier->manifest = manifest;
	earlier->usable = xcalloc((size_t)manifest->blob_count + 1, sizeof(uint64_t));
	for (const struct entry *entry = manifest->v;
	     manifest->n && entry < manifest->v + manifest->n; entry++)
		if (entry->blob && entry->kept != KEPT_LINK)
			*usable_of(earlier, entry) += entry->size;
	for (uint32_t i = 0; i < manifest->blob_count; i++) {
		uint64_t live = earlier->usable[i];
		struct stat st;

		earlier->usable[i] = 0;
		if (live && fstatat(dir, blob_name(manifest->blobs[i]).text, &st, 0) == 0 &&
		    (st.st_size <= SMALL_PACK || live >= (uint64_t)st.st_size / 4))
			earlier->usable[i] = (uint64_t)st.st_size;
	}
	earlier->usable[manifest->blob_count] = 0;
}

static bool has_true_copy(const struct earlier *earlier, const struct entry *entry)
{
	return (entry->kept == KEPT_COPY || entry->kept == KEPT_CLONE) && !entry->gap &&
	       entry->offset + entry->size <= *usable_of(earlier, entry);
}

/* The slot of what is kept like @like, or else a free one; NULL if there is neither. */
static const struct entry **find_slot(const struct keeper *keeper, const struct entry *like)
{
	bool link = like->kept == KEPT_LINK;
	uint64_t start = checksum_add(0, link ? &like->inode : &like->checksum, sizeof(uint64_t));

	for (uint64_t i = 0; i < PROBES; i++) {
		const struct entry **slot = &keeper->table[(start + i) % keeper->table_size];

		if (!*slot ||
		    ((*slot)->kept == like->kept &&
		     (link ? (*slot)->inode == like->inode :
			     (*slot)->checksum == like->checksum && (*slot)->size == like->size)))
			return slot;
	}
	return NULL;
}

static void remember(struct keeper *keeper, const struct entry *entry)
{
	const struct entry **slot = find_slot(keeper, entry);

	if (slot)
		*slot = entry;
}

/* The table is made at the first use, which an unchanged project never comes to. */
static const struct entry *find_kept(struct keeper *keeper, struct entry like, enum kept kept)
{
	const struct entry **slot;

	if (!keeper->table) {
		keeper->table_size = 2 * ((size_t)keeper->manifest->n + keeper->capture->base->n +
					  keeper->capture->older->n);
		keeper->table = (const struct entry **)xcalloc(keeper->table_size, sizeof(void *));
		for (int i = 1; i >= 0; i--) {
			const struct earlier *earlier = &keeper->earlier[i];

			for (uint32_t at = 0; at < earlier->manifest->n; at++) {
				const struct entry *entry = &earlier->manifest->v[at];

				if (entry->kept == KEPT_LINK ||
				    (entry->kept == KEPT_COPY && has_true_copy(earlier, entry)))
					remember(keeper, entry);
			}
		}
	}
	like.kept = (uint8_t)kept;
	slot = find_slot(keeper, &like);
	return slot ? *slot : NULL;
}

static void share(struct entry *entry, const struct entry *kept)
{
	entry->kept = kept->kept;
	entry->blob = kept->blob;
	entry->offset = kept->offset;
	entry->checksum = kept->checksum;
}

static bool is_untouched(const struct entry *before, const struct entry *now)
{
	return entry_looks_same(before, now) && before->ctime_ns == now->ctime_ns;
}

static bool is_late(const struct keeper *keeper, const struct entry *entry, int percent)
{
	const struct capture *capture = keeper->capture;
	long long spent = progress_step(capture->progress, keeper->done, "files kept");

	return !(entry->flags & ENTRY_AT_STAKE) && capture->ms >= 0 &&
	       spent * 100 >= capture->ms * percent;
}

static enum gap judge_copy(const struct keeper *keeper, const struct entry *entry)
{
	if (entry->size > (uint64_t)keeper->capture->file_bytes)
		return GAP_FILE_SIZE;
	if (keeper->held + entry->size > (uint64_t)keeper->capture->total_bytes)
		return GAP_TOTAL_SIZE;
	if (entry->size > keeper->room)
		return GAP_SPACE;
	/* The rest of the time is for links. */
	return is_late(keeper, entry, 80) ? GAP_TIME : GAP_NONE;
}

static int copy_once(struct keeper *keeper, struct entry *entry, int fd)
{
	struct blobs *blobs = keeper->capture->blobs;
	const struct entry *same;

	if (!entry->size) {
		share(entry, &(struct entry){ .kept = KEPT_COPY });
		return 0;
	}
	if (content_checksum(fd, entry->size, &entry->checksum) < 0)
		return -1;
	same = find_kept(keeper, *entry, KEPT_COPY);
	if (same && blobs_match(blobs, same, fd)) {
		share(entry, same);
		return 0;
	}
	keeper->room -= entry->size;
	return blobs_copy(blobs, entry, fd);
}

/* A file that never holds still keeps its last copy, and a gap. */
static int copy_file(struct keeper *keeper, struct entry *entry, int fd)
{
	for (int i = 0; i < TRIES; i++) {
		struct entry next = *entry, after = { 0 };
		enum gap gap =
			entry_stat(&next, fd, "") < 0 ? GAP_UNREADABLE : judge_copy(keeper, &next);

		if (gap) {
			entry->gap = entry->kept ? entry->gap : (uint8_t)gap;
			break;
		}
		if (copy_once(keeper, &next, fd) == 0)
			*entry = next;
		else if (errno != ENODATA)
			return -1;
		if (entry_stat(&after, fd, "") == 0 && is_untouched(&next, &after)) {
			entry->gap = entry->kept ? GAP_NONE : GAP_UNREADABLE;
			break;
		}
		entry->gap = GAP_CHANGING;
	}
	if (entry->kept)
		keeper->held += entry->size;
	if (entry->blob)
		remember(keeper, entry);
	return 0;
}

static void clone_file(struct keeper *keeper, struct entry *entry, int fd)
{
	struct entry after = { 0 };

	if (entry_stat(entry, fd, "") < 0 || blobs_clone(keeper->capture->blobs, entry, fd) < 0)
		keeper->cannot_clone = true;
	else if (entry_stat(&after, fd, "") == 0 && is_untouched(entry, &after))
		entry->gap = GAP_NONE;
	else
		entry->gap = GAP_CHANGING;
}

/* A link changes the file's ctime, so a file gets only one, however many checkpoints use it. */
static void link_file(struct keeper *keeper, struct entry *entry, int fd)
{
	struct blobs *blobs = keeper->capture->blobs;
	const struct entry *same;
	struct stat file, blob;

	if (fstat(fd, &file) < 0)
		return;
	same = find_kept(keeper, *entry, KEPT_LINK);
	if (same && fstatat(blobs->dir, blob_name(same->blob).text, &blob, 0) == 0 &&
	    blob.st_dev == file.st_dev && blob.st_ino == file.st_ino)
		share(entry, same);
	else if (blobs_link(blobs, entry, fd) < 0)
		keeper->cannot_link |= errno == EXDEV;
	if (entry->kept && entry_stat(entry, fd, "") == 0)
		remember(keeper, entry);
}

static int keep_file(struct keeper *keeper, uint32_t index, const struct entry *before)
{
	struct entry *entry = &keeper->manifest->v[index];
	auto_fd int fd = -1, reader = -1;

	entry->gap = (uint8_t)judge_copy(keeper, entry);
	/* Losing the link would have changed the ctime. */
	if (entry->gap && before && before->kept == KEPT_LINK && is_untouched(before, entry)) {
		share(entry, before);
		return 0;
	}
	if (entry->gap &&
	    (is_late(keeper, entry, 100) || (keeper->cannot_clone && keeper->cannot_link)))
		return 0;
	fd = cursor_open(&keeper->cursor, index);
	if (fd < 0) {
		entry->gap = errno == EACCES ? GAP_UNREADABLE : GAP_CHANGING;
		return 0;
	}
	if (!entry->gap || !keeper->cannot_clone)
		reader = reopen_to_read(fd, entry->flags & ENTRY_AT_STAKE);
	if (!entry->gap && reader < 0)
		entry->gap = GAP_UNREADABLE;
	if (!entry->gap && copy_file(keeper, entry, reader) < 0)
		return -1;
	if (!entry->kept && reader >= 0 && !keeper->cannot_clone)
		clone_file(keeper, entry, reader);
	if (!entry->kept && !keeper->cannot_link)
		link_file(keeper, entry, fd);
	return 0;
}

static bool keep_unread(struct keeper *keeper, struct entry *entry, const struct entry *before)
{
	if (!entry->size) {
		entry->kept = KEPT_COPY;
		return true;
	}
	if (!before || !is_untouched(before, entry) || (before->flags & ENTRY_RECENT) ||
	    !has_true_copy(&keeper->earlier[0], before))
		return false;
	share(entry, before);
	keeper->held += entry->kept == KEPT_COPY ? entry->size : 0;
	return true;
}

/* What is cheap goes first, so that a limit leaves the fewest files out. */
static int round_of(const struct keeper *keeper, const struct entry *entry)
{
	int round = 1;

	if (entry->size > (uint64_t)keeper->capture->file_bytes)
		return 0;
	for (uint64_t size = entry->size >> 16; size && round < 4; size >>= 4)
		round++;
	return round;
}

static int keep_files(struct keeper *keeper, const uint32_t *twins, uint8_t at_stake)
{
	struct manifest *manifest = keeper->manifest;
	const struct entry *base = keeper->capture->base->v;

	for (int round = -1; round <= 4; round++) {
		for (uint32_t i = 0; i < manifest->n; i++) {
			struct entry *entry = &manifest->v[i];
			const struct entry *before = twins[i] == NO_ENTRY ? NULL : &base[twins[i]];

			if (entry->kept || entry->gap || !S_ISREG(entry->mode) ||
			    (entry->flags & ENTRY_AT_STAKE) != at_stake)
				continue;
			if (round < 0)
				(void)keep_unread(keeper, entry, before);
			else if (round == round_of(keeper, entry) &&
				 keep_file(keeper, i, before) < 0)
				return -1;
			keeper->done += entry->kept != KEPT_NOT;
		}
	}
	return 0;
}

int capture_content(struct manifest *manifest, const struct capture *capture)
{
	__attribute__((cleanup(keeper_free))) struct keeper keeper = {
		.capture = capture,
		.manifest = manifest,
		.cursor = CURSOR(capture->root, manifest),
		.room = UINT64_MAX,
	};
	auto_free uint32_t *twins = manifest_pair(manifest, capture->base);
	struct statvfs disk;

	/* The run needs room too: its home and its log are on this disk. */
	if (fstatvfs(capture->blobs->dir, &disk) == 0 && disk.f_blocks)
		keeper.room = (uint64_t)disk.f_bavail * disk.f_frsize / 2;
	check_blobs(&keeper.earlier[0], capture->base, capture->blobs->dir);
	check_blobs(&keeper.earlier[1], capture->older, capture->blobs->dir);
	if (keep_files(&keeper, twins, ENTRY_AT_STAKE) < 0)
		return -1;
	return keep_files(&keeper, twins, 0);
}
