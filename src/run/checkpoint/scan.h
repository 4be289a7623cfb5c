/* Looking at a project, which jails may be changing meanwhile. Nothing here follows a link. */
#pragma once

#include "base/strv.h"
#include "run/checkpoint/manifest.h"
#include "run/checkpoint/progress.h"

struct scan {
	int root;
	const struct strv *left_out;   /* relative paths */
	const struct manifest *within; /* if set, directories that it left unlisted stay so */
	int64_t entries, ms;	       /* limits; -1 is none */
	bool open_up; /* give the user's own closed directories a mode that lets them be read */
	struct progress *progress;
};

/* Fills the zeroed @manifest, nearest entries first. What it cannot list gets a gap. */
void scan_project(struct manifest *manifest, const struct scan *scan);

/* Fills in what stat(2) tells of @name in @dir, or of @dir itself for "". Asks NFS's server. */
int entry_stat(struct entry *entry, int dir, const char *name);

/* Keeps the last directory open, since a manifest lists siblings together. */
struct cursor {
	int root;
	const struct manifest *manifest;
	uint32_t index;
	int fd;
};

#define CURSOR(root_, manifest_)                                   \
	{                                                          \
		.root = (root_), .manifest = (manifest_), .fd = -1 \
	}
void cursor_close(struct cursor *cursor);
#define auto_cursor __attribute__((cleanup(cursor_close)))

/* The directory @index, with O_PATH, valid until the next call. These return -1 with errno set. */
int cursor_directory(struct cursor *cursor, uint32_t index);
/* The entry @index itself, with O_PATH, if it still has its type. */
int cursor_open(struct cursor *cursor, uint32_t index);
/* Opens for reading what cursor_open() gave. With @open_up, even if its mode forbids that. */
int reopen_to_read(int fd, bool open_up);
