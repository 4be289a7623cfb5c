/* Checkpoints: the project as it was before a run, kept where no jail can reach. */
#pragma once

#include "plan/plan.h"
#include "run/checkpoint/archive.h"

/*
 * If @policy wants one, takes its run's checkpoint, and appends what the user must know of it.
 * Fails for any run while an undo is under way.
 */
int checkpoint_start(const struct policy *policy, const struct plan *plan, bool quiet,
		     struct buf *notice, struct err *err);

/*
 * What has changed since the checkpoint of the run @jail, or for NULL of the latest run that has
 * one. Changes nothing, prints nothing, and stays within checkpoint.seconds; what it does not get
 * to is "unknown". Fails with ENOENT in err->errnum if there is no such checkpoint. Each list has
 * at most @limit items, and the caller owns the result:
 *
 *	{ "version", "checkpoint": ID, "time", "total", "obstacles",
 *	  "counts": { "added", "removed", "modified", "replaced", "mode", "unknown" },
 *	  "changes": [ { "path", "change", "before"?, "after"?, "entries"?, "obstacle"?, "note"? }
 *], "not_covered": [ { "path", "type", "reason", "note", "linked" } ], "not_covered_count",
 *	  "outside": [ PATH ] }
 *
 * "obstacles" counts the changes that cannot be undone. change_report.h turns all this into text.
 */
struct json_object *checkpoint_changes(const struct policy *policy, const char *jail, size_t limit,
				       struct err *err);

/* Adds to @checkpoint->outside the trees that it lacks and that grants have made writable since. */
void checkpoint_add_grants(struct checkpoint *checkpoint, const struct policy *policy);

/* The project's top, with O_PATH. */
int checkpoint_open_project(const struct policy *policy, struct err *err);
/* Keeps the content for @undo, whose manifest is a scan, before the project goes back to @target.
 */
int checkpoint_before_undo(struct archive *archive, const struct policy *policy, int root,
			   struct checkpoint *undo, const struct checkpoint *target,
			   struct err *err);
