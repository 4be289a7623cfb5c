/*
 * No mount can stop a jail from creating a protected file that was absent, short of a placeholder.
 * So such a file is renamed, to a name that no tool obeys. Nothing is ever deleted.
 */
#pragma once

#include "plan/plan.h"

#define ASIDE_MARK ".sjail-aside-"

struct aside {
	const struct policy *policy;
	const struct plan *plan;
	struct json_object *before; /* each path that existed at the start -> where it led */
	struct strv listed;	    /* the protected paths, present or not, at the last look */
	struct strv first_listed;   /* the same at the start */
	struct strv indexes;	    /* those whose gitlinks the last look could not all follow */
	long long start;	    /* see jail_times.h */
	size_t recorded;
	bool in_job, ended;
};

void aside_free(struct aside *aside);

/* Notes what exists, before the jail starts. A job's policy may be old, so it looks afresh. */
void aside_init(struct aside *aside, const struct policy *policy, const struct plan *plan,
		bool in_job);
/* Sets aside each protected file that is new and not harmless, and records it for the user. */
void aside_sweep(struct aside *aside);
/* The last sweep and the last stand_ins_sync(), once the jail has ended. */
void aside_finish(struct aside *aside);

/* Takes the project's records: appends the new name of each file that was set aside. */
void aside_collect(const struct policy *policy, struct strv *names);
/* The path that the file now at @name had. The caller frees it. */
char *aside_original(const char *name) __attribute__((returns_nonnull));
