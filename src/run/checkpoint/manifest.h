/*
 * A manifest describes every entry of a project at one moment. Its stored form is struct
 * manifest_head, the ids of the blobs that it uses, the entries and the names, all as in memory.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"

#define MANIFEST_VERSION 1
#define MANIFEST_ENTRIES_MAX 20000000
#define MANIFEST_NAMES_MAX (1U << 31)
#define NO_ENTRY UINT32_MAX

/* How a regular file's content is kept. These numbers, and the next two sets, are stored. */
enum kept {
	KEPT_NOT,
	KEPT_COPY,  /* with a checksum; an empty file needs no blob */
	KEPT_CLONE, /* a reflink */
	KEPT_LINK,  /* a hard link, so a write in place reaches it */
	KEPT_COUNT,
};

/* Why a file has no true copy, or a directory has entries that are not listed. */
enum gap {
	GAP_NONE,
	GAP_LEFT_OUT, /* hidden or read-only in the jail: never read, and never changed */
	GAP_FILE_SIZE,
	GAP_TOTAL_SIZE,
	GAP_SPACE,
	GAP_TIME,
	GAP_FILES,
	GAP_UNREADABLE,
	GAP_CHANGING,
	GAP_MOUNT,
	GAP_DEPTH,
	GAP_COUNT,
};

enum entry_flag {
	ENTRY_RECENT = 1 << 0,	 /* it could change again and keep its ctime */
	ENTRY_SHARED = 1 << 1,	 /* a file with several names */
	ENTRY_OPENED = 1 << 2,	 /* a directory that an undo has given a wider mode than @mode */
	ENTRY_AT_STAKE = 1 << 3, /* an undo is about to remove or replace it */
};

struct entry {
	uint64_t inode, size, ctime_ns;
	int64_t mtime;
	uint64_t blob, checksum; /* with @offset, where the content is; blob 0 is none */
	uint32_t offset, mtime_ns;
	uint32_t parent;
	uint32_t name; /* in the names; a link's target follows it */
	uint32_t mode, uid, gid;
	uint8_t kept, gap, flags, unused;
};

struct manifest_head {
	char magic[8];
	uint32_t version; /* in the writer's byte order, so another order is another version */
	uint32_t blobs, entries, name_bytes;
};

/* Entry 0 is the project itself. The rest are sorted by parent, then name, and follow the parent.
 */
struct manifest {
	struct entry *v;
	uint32_t n;
	struct buf names;
	uint64_t *blobs; /* sorted; filled by manifest_read() and manifest_list_blobs() */
	uint32_t blob_count;
};

void manifest_free(struct manifest *manifest);
#define auto_manifest __attribute__((cleanup(manifest_free)))

static inline const char *entry_name(const struct manifest *manifest, uint32_t index)
{
	return manifest->names.data + manifest->v[index].name;
}

const char *entry_target(const struct manifest *manifest, uint32_t index);
/* Relative to the project, which is ".". The caller frees it. */
char *entry_path(const struct manifest *manifest, uint32_t index) __attribute__((returns_nonnull));
/* The same inode, size and mtime. A jail can forge that, but not the ctime. */
bool entry_looks_same(const struct entry *a, const struct entry *b);
/* @hint, which may be anything, is tried first. */
uint32_t manifest_find(const struct manifest *manifest, uint32_t parent, const char *name,
		       uint32_t hint);
uint32_t manifest_find_path(const struct manifest *manifest, const char *path);
/* For each entry of @from, the one with its path in @to, or NO_ENTRY. The caller frees it. */
uint32_t *manifest_pair(const struct manifest *from, const struct manifest *to);

void manifest_list_blobs(struct manifest *manifest);
bool manifest_equal(const struct manifest *a, const struct manifest *b);
uint64_t manifest_checksum(const struct manifest *manifest);
/* Returns -1 with errno set. */
int manifest_write(const struct manifest *manifest, int fd);
/* Fills the zeroed @manifest, or only its blobs. No path in it leaves the project. */
int manifest_read(struct manifest *manifest, int fd, bool only_blobs, struct err *err);

/* Finds damage and likely duplicates. A jail can make collisions, so it never proves a match. */
uint64_t checksum_add(uint64_t sum, const void *data, size_t len);
/* For qsort() and bsearch() on anything that starts with a uint64_t. */
int compare_ids(const void *a, const void *b);
