/* Looking paths up on the host. These functions return -1 with errno set. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/links.h"
#include "base/listing.h"
#include "policy/policy.h"

#define RESOLVE_ENTRIES_MAX 4096
#define FIRST_USER_ID 1000
#define OVERFLOW_ID 65534

/* Is this user or group id the system's, rather than a person's? */
static inline bool id_is_system(unsigned long long id)
{
	return id < FIRST_USER_ID || id == OVERFLOW_ID;
}

/* Zeroed is empty. */
struct resolved {
	char *real;
	struct stat st;
	struct path_link *links; /* those on the way, in order; kept after a failure too */
	size_t link_count;
	char *closed; /* after EACCES: the directory in the way, if it is the user's to open again
		       */
};

void resolved_free(struct resolved *resolved);
#define auto_resolved __attribute__((cleanup(resolved_free)))

/* Until the block ends, absent paths are known from listings: base/listing.h has the rules. */
#define resolve_in_one_look(policy) auto_listing const int look_ = resolve_begin_look(policy)
int resolve_begin_look(const struct policy *policy);

/* Follows the absolute @path to its end, and notes each link. Triggers automounts. */
int resolve_path(const char *path, struct resolved *out);
/*
 * A jail can close a directory so that a rule's path seems absent, and a later one can open it
 * again. So that is a refusal, which this puts in @err.
 */
int resolve_refuse_closed(const char *closed, struct err *err);
/* Examines @path, which must be canonical still: a link in it gives ELOOP. Triggers automounts. */
int resolve_exact(const char *path, struct stat *st);
/* lstat(), which a listing may answer. */
int resolve_lstat(const char *path, struct stat *st);
/* Appends the regular file at @path to @out, following no link. EFBIG past @limit. */
int resolve_read(const char *path, struct buf *out, size_t limit);
/*
 * Appends the full path of each entry of @type (DT_DIR or DT_LNK) in @dir, following no link.
 * E2BIG after RESOLVE_ENTRIES_MAX entries of any type.
 */
int resolve_list(const char *dir, unsigned char type, struct strv *paths);
