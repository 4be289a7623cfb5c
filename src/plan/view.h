/* A plan as people and programs read it, outside a jail and inside. */
#pragma once

#include "base/layout.h"
#include "plan/plan.h"

#define VIEW_VERSION 1
/* What a jail may know about itself. Its presence is also how sjail knows that it is inside. */
#define VIEW_FILE "view.json" /* in INSIDE_DIR */

const char *view_net_mode(enum net_mode mode);
const char *view_home_mode(const struct plan *plan, const struct policy *policy);
/* One word for what @mount gives: "rw", "ro", "protected", "hidden", "tmpfs" and so on. */
const char *view_access(const struct plan_mount *mount);

/* Every step, and the names (never the values) of the variables. The caller owns it. */
struct json_object *view_plan(const struct plan *plan, const struct policy *policy);
/* Appends a view as text. */
void view_format(struct buf *out, struct json_object *view);
/* Adds VIEW_FILE to @plan. It names no hidden path, and no file outside. */
void view_add(struct plan *plan, const struct policy *policy);
/* Fills the zeroed @policy with the part that VIEW_FILE tells: enough to explain, not to run. */
void view_to_policy(struct policy *policy, struct json_object *view);
/* Appends one line, without its newline, that says what is writable and which network holds. */
void view_format_summary(struct buf *out, const struct plan *plan, const struct policy *policy);
