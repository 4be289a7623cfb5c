/* The audit log: versioned JSON lines in the project's state directory, which no jail can see. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

#define AUDIT_VERSION 1

/*
 * Appends one record: "version", "time", "node", "jail" and "event" ("start", "request", "connect"
 * and so on), then the members of @fields, which the caller keeps. Build @fields with
 * json_add_text(); it must hold no script body, environment value or secret. Safe with many
 * writers on many hosts.
 */
int audit_write(const struct policy *policy, const char *event, struct json_object *fields,
		struct err *err);
/*
 * For what happens whether or not it is recorded: the file gets it even if syslog does not, which
 * is still reported.
 */
int audit_write_anyway(const struct policy *policy, const char *event, struct json_object *fields,
		       struct err *err);
/*
 * audit_write() through state_call(), so @policy must last as long as the process. A record that
 * was given up on may still arrive.
 */
int audit_write_bounded(const struct policy *policy, const char *event, struct json_object *fields,
			struct err *err);
/* Either of the first two, for what most jobs record: this makes no file for each node. */
int audit_write_job(const struct policy *policy, const char *event, struct json_object *fields,
		    bool anyway, struct err *err);

/*
 * Calls @visit on each of the project's records from @since (seconds since the epoch) on, oldest
 * first, until it returns false. Damaged lines are passed over.
 */
int audit_read(const struct policy *policy, int64_t since,
	       bool (*visit)(struct json_object *record, void *context), void *context,
	       struct err *err);

/* Appends @value as one line of JSON, with all that a terminal would act on escaped. */
void audit_format(struct buf *out, struct json_object *value);

/* A record's time, in seconds since the epoch; -1 if it has none. */
int64_t audit_time(struct json_object *record);
