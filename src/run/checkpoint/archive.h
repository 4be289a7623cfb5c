/*
 * A project's checkpoints, in its state directory:
 *
 *	checkpoints/TIME-ID.json	a record; a checkpoint exists once this does
 *	checkpoints/data/BLOB		manifests and content: see blobs.h
 *	checkpoints/busy.PID.HOST	one for each process that has the archive open
 *	checkpoints/undo.PID.HOST	one for a process that is changing the project
 *
 * Nothing is ever rewritten, and no lock is needed, which a shared filesystem may lack.
 */
#pragma once

#include "base/json.h"
#include "run/checkpoint/blobs.h"

#define CHECKPOINT_VERSION 1

struct archive {
	char *path;
	int dir;
	struct blobs blobs;
	char *mark;	     /* our busy file, or NULL */
	char *claim;	     /* our undo file, or NULL */
	struct strv records; /* their names when it was opened, newest first */
};

#define ARCHIVE_INIT                           \
	{                                      \
		.dir = -1, .blobs = BLOBS_INIT \
	}
void archive_close(struct archive *archive);
#define auto_archive __attribute__((cleanup(archive_close)))

struct checkpoint {
	char *id;	      /* its run's, or a new one for an undo */
	char *undoes;	      /* for what an undo saved, the id that it went back to; else NULL */
	int64_t time;	      /* in seconds since the epoch */
	int64_t expires;      /* likewise; -1 is never */
	struct strv left_out; /* relative paths that the jail could not write */
	struct strv outside;  /* trees beside the project that it could */
	struct manifest manifest;
	uint64_t manifest_id;
};

void checkpoint_free(struct checkpoint *checkpoint);
#define auto_checkpoint __attribute__((cleanup(checkpoint_free)))

size_t archive_count(const char *project_state);
/* Without @make, an absent archive is an empty one, and a full disk is no obstacle. */
int archive_open(struct archive *archive, const char *project_state, bool make, struct err *err);
/*
 * Keeps other undos and new jails out, until archive_release() or archive_close(). Fails if another
 * process has the claim, or has added a checkpoint since the archive was opened.
 */
int archive_claim(struct archive *archive, struct err *err);
void archive_release(struct archive *archive);
/* For a jail that starts, and already shows as running. Fails while there is a claim. */
int archive_check_unclaimed(const char *project_state, struct err *err);
/* Fills the zeroed @checkpoint with the one that starts with @id, or for NULL the latest run's.
 * ENOENT if there is none. */
int archive_load(struct archive *archive, struct checkpoint *checkpoint, const char *id,
		 struct err *err);
/* The same for the record @index, with or without its manifest. */
int archive_load_at(struct archive *archive, struct checkpoint *checkpoint, size_t index,
		    bool manifest, struct err *err);
/* Makes @checkpoint exist. It shares the manifest of @base if that is equal. Sets errno. */
int archive_add(struct archive *archive, struct checkpoint *checkpoint,
		const struct checkpoint *base);

/* Removes the records that have expired, and all but the newest @keep (-1: all) of each kind. */
void archive_expire(struct archive *archive, int64_t keep,
		    bool (*is_needed)(const char *, const void *), const void *context);
/* Removes the blobs that no record needs, unless another process has the archive open. */
void archive_sweep(struct archive *archive);
/* Did a process die with the archive open? */
bool archive_was_abandoned(const struct archive *archive);
/* Removes every record and blob. Returns -1 with errno set. */
int archive_empty(struct archive *archive);
