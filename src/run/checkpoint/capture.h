/* Keeping the content of the files that a scan has listed. */
#pragma once

#include "run/checkpoint/blobs.h"
#include "run/checkpoint/progress.h"

struct capture {
	int root;
	struct blobs *blobs;
	/* Earlier manifests, whose blobs are used again. Either may be empty. */
	const struct manifest *base, *older;
	int64_t file_bytes, total_bytes, ms; /* limits; -1 is none */
	struct progress *progress;
};

/*
 * Gives each regular file of @manifest a true copy, or else a gap that says why not and if possible
 * a hard link. Files with ENTRY_AT_STAKE come first, and have no time limit. Fails, with errno set,
 * only if the store cannot be written.
 */
int capture_content(struct manifest *manifest, const struct capture *capture);
