/* Changes and gaps, as JSON and as text. The JSON is described in checkpoint.h. */
#pragma once

#include "run/checkpoint/changes.h"

enum report_option {
	REPORT_PATCHES = 1 << 0, /* text files get a "patch" */
	REPORT_FOLDED = 1 << 1,	 /* leave out the items that format_change_list() would */
};

/* Each list has at most @limit items. */
struct json_object *report_changes(const struct changes *changes, size_t limit, int options);
/* Adds "not_covered", "not_covered_count" and "outside" to @report. */
void report_gaps(struct json_object *report, const struct checkpoint *checkpoint, size_t limit);

/* These append text that is safe for a terminal, from what those two made. */
void format_change_list(struct buf *out, struct json_object *report, bool only_obstacles);
void format_change_counts(struct buf *out, struct json_object *report);
void format_patches(struct buf *out, struct json_object *report);
void format_gaps(struct buf *out, struct json_object *report);
