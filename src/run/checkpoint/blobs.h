/*
 * The files that hold a project's content, each named by a random id: a pack of small files, one
 * large file, or a manifest. None changes once a checkpoint uses it, hard links aside. These
 * functions return -1 with errno set.
 */
#pragma once

#include "run/checkpoint/manifest.h"

struct blobs {
	int dir;
	int reader; /* the last one that was read */
	uint64_t reader_id;
	int pack; /* the one that is being filled */
	uint64_t pack_id;
	uint32_t pack_size;
};

#define BLOBS_INIT                                  \
	{                                           \
		.dir = -1, .reader = -1, .pack = -1 \
	}
void blobs_close(struct blobs *blobs);

struct blob_name {
	char text[17];
};

struct blob_name blob_name(uint64_t id);
/* 0 if @text is not such a name. */
uint64_t blob_id(const char *text);
/* Returns a new, empty one. */
int blob_create(struct blobs *blobs, uint64_t *id);
/* Waits until what was added is on disk. */
int blobs_flush(struct blobs *blobs);

/* Each of these keeps the open file @fd, which @entry describes, and records where. */
int blobs_copy(struct blobs *blobs, struct entry *entry, int fd);
int blobs_clone(struct blobs *blobs, struct entry *entry, int fd);
int blobs_link(struct blobs *blobs, struct entry *entry, int fd);

/* Reading a project's file fails with ENODATA, so that it can be told from a fault of the store. */
int content_checksum(int fd, uint64_t size, uint64_t *checksum);
/* Does @fd start with the content that is kept for @entry? */
bool blobs_match(struct blobs *blobs, const struct entry *entry, int fd);
/* Writes that content to the empty file @fd. EBADMSG if it is damaged or gone. */
int blobs_extract(struct blobs *blobs, const struct entry *entry, int fd);
