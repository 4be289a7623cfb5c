/* What a project's jails have asked the user for with `sjail --request`, and the answers. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

#define ASKED_VERSION 1
#define ASKED_OPEN_MAX 32
#define ASKED_VALUE_MAX 1024
#define ASKED_REASON_MAX 500

/*
 * A request is a JSON object: "version", "id", "time", "jail", "kind" ("host", "ro", "rw" or
 * "limit"), "value", "reason" and "state" ("open", "approved" or "rejected"); "job" if it came from
 * one; for a path, "real" once it has been listed; "notified"; and the user's "answer". The jail
 * chose "value" and "reason": print them through text_escape().
 */
struct json_object *asked_parse(const char *text, size_t len, struct err *err);
/* Checks what a jail says, and makes a request of it that is not yet stored. @job may be NULL. */
struct json_object *asked_new(const struct policy *policy, const char *job, const char *kind,
			      const char *value, const char *reason, struct err *err);
/* Stores *@request and returns 1; or replaces it with an open one for the same, and returns 0. */
int asked_add(const struct policy *policy, struct json_object **request, struct err *err);
/* The request @id, open or not. */
struct json_object *asked_find(const struct policy *policy, const char *id, struct err *err);
/* The array of open requests, oldest first, as they are stored. */
struct json_object *asked_open(const struct policy *policy, struct err *err);
/*
 * The same for a report, fit for other programs. With @fix it fixes where each path leads, once,
 * and only that can be approved: so the caller must show every "real" in full. @policy may be from
 * policy_load_state().
 */
struct json_object *asked_report(const struct policy *policy, bool fix, struct err *err);
/* Records the user's decision. @answer may be NULL. */
int asked_close(const struct policy *policy, struct json_object *request, bool approved,
		const char *answer, struct err *err);

bool asked_is_path(struct json_object *request);
/* Appends "to read /data" or the like, safe for a terminal. */
void asked_describe(struct buf *out, struct json_object *request);
