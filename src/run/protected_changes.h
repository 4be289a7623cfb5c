/*
 * A mount cannot protect a file that is absent, nor a link. So sjail compares protected and hidden
 * paths in writable trees before and after a jail, and tells the user.
 */
#pragma once

#include "plan/plan.h"

struct watch {
	struct json_object *marks; /* path -> what was there at the start */
	struct json_object *code;  /* the same for policy->fs.project_code */
	const struct plan *plan;
	bool overlapped; /* another jail of this project has run unwatched or alongside */
};

void watch_free(struct watch *watch);

/* Takes stock, and appends to @report what jails and jobs may have done since the last look. */
int watch_start(struct watch *watch, const struct plan *plan, const struct policy *policy,
		struct buf *report, struct err *err);
/* Appends to @report what happened since watch_start(), and keeps it for the next start. */
int watch_finish(struct watch *watch, const struct policy *policy, struct buf *report,
		 struct err *err);
