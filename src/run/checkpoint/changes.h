/* What differs between a checkpoint and the project as it is now. */
#pragma once

#include "run/checkpoint/archive.h"
#include "run/checkpoint/scan.h"

enum change_kind {
	CHANGE_NONE,
	CHANGE_TIME, /* only the mtime; put back with the rest, but not reported */
	CHANGE_MODE, /* the mode or the group */
	CHANGE_ADDED,
	CHANGE_REMOVED,
	CHANGE_MODIFIED, /* the content, a link's target, or which names share a file */
	CHANGE_REPLACED, /* by something of another type */
	CHANGE_UNKNOWN,	 /* it may have changed, and there is nothing to compare it with */
	CHANGE_COUNT,
};

/* Why a change cannot be undone, or was not. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_NOT_COVERED,
	OBSTACLE_OVERWRITTEN,
	OBSTACLE_UNCHECKED,
	OBSTACLE_MOVED,
	OBSTACLE_NOT_SAVED,
	OBSTACLE_SET_ASIDE,
	OBSTACLE_CHANGED_AGAIN,
	OBSTACLE_DAMAGED,
	OBSTACLE_ERRNO,
};

struct change {
	uint32_t old, now; /* in the two manifests; one may be NO_ENTRY */
	uint32_t group;	   /* the first old entry that was the same file, which may be @old */
	uint8_t kind, obstacle;
	bool chosen;
	int errnum;
};

struct changes {
	int root;
	struct blobs *blobs;
	const struct checkpoint *checkpoint;
	const struct manifest *old;
	struct manifest *now;
	/* One for each old entry, at its index, changed or not; then one for each added entry. */
	struct change *v;
	uint32_t n;
	uint32_t *of_now; /* for each entry of @now, its place in @v; NO_ENTRY if it is ignored */
};

void changes_free(struct changes *changes);
#define auto_changes __attribute__((cleanup(changes_free)))

/* Scans the project into the zeroed @now, and compares. @scan needs no .left_out or .within. */
void changes_find(struct changes *changes, struct archive *archive,
		  const struct checkpoint *checkpoint, struct manifest *now, struct scan scan);
/* Keeps chosen only the relative @paths, all beneath them, and the directories that they need. */
int changes_choose(struct changes *changes, const struct strv *paths, struct err *err);

static inline bool change_is_reported(const struct change *change)
{
	return change->chosen && (change->kind > CHANGE_TIME || change->obstacle);
}

/* The caller frees it. */
char *change_path(const struct changes *changes, const struct change *change);
/* The place in @changes of the directory around it. */
uint32_t change_parent(const struct changes *changes, const struct change *change);
