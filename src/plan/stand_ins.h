/*
 * Private copies that stand in for protected paths: git's config and hooks, and tracked directories
 * of settings. A step with MOUNT_STAND_IN is a read-only bind like any that protects, so a backend
 * that knows nothing of copies is still safe. The copies are the project's, and outlast a jail.
 */
#pragma once

#include "base/layout.h"
#include "plan/plan.h"

/* Holds them all inside, each under stand_in_name(). */
#define STAND_INS_INSIDE INSIDE_DIR "/copies"

/* The name of the copy of the canonical @path. The caller frees it. */
char *stand_in_name(const char *path) __attribute__((returns_nonnull));
/* The host's directory behind STAND_INS_INSIDE. The caller frees it. */
char *stand_ins_dir(const struct policy *policy) __attribute__((returns_nonnull));

struct draft;
/* Marks the steps that get a copy. It comes after whatever hides or protects. */
void draft_stand_ins(struct draft *draft);
/* Makes the copies, or brings them up to date. A path for which that fails stays read-only. */
int stand_ins_prepare(struct plan *plan, const struct policy *policy, struct err *err);
/* Carries the user's changes to the copies, and the jail's harmless settings to the real files. */
void stand_ins_sync(const struct plan *plan, const struct policy *policy);

/* Appends what stays in the jail, unless the user has heard of it. */
void stand_ins_report(const struct policy *policy, struct buf *report);
/* What sjail last wrote to each real file: its stand_in_mark() then -> the mark that it replaced.
 */
struct json_object *stand_ins_own_writes(const struct policy *policy);

/* For stand_in_config.c and stand_in_dir.c: one real path, and its copy. */
struct stand_in {
	const struct policy *policy;
	const char *path, *name;
	int copies;		   /* stand_ins_dir() */
	const char *kept;	   /* a directory of the state that no jail sees */
	struct json_object *entry; /* what is remembered of it */
	struct json_object *held;  /* to fill: each setting or file that differs -> a mark of it */
};

/*
 * Each digest differs once either side has changed; it is NULL if the real side cannot be copied.
 * A sync returns 0, or -1 if it is to be tried again.
 */
char *stand_in_config_digest(const struct stand_in *copy);
int stand_in_config_sync(const struct stand_in *copy, char **digest);
char *stand_in_dir_digest(const struct stand_in *copy);
int stand_in_dir_sync(const struct stand_in *copy, char **digest);

struct stat;
/* Text that differs once the file has been changed or replaced. The caller frees it. */
char *stand_in_mark(const struct stat *st) __attribute__((returns_nonnull));
