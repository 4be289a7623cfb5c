/* What happens to a query client's output on its way to the jail. */
#pragma once

#include "chaperon/query/options.h"

/* Sends both streams of the call through query->rewrite. */
void output_rewrite(struct query *query);
/* Runs the call, with @more after its arguments, and leaves its stdout in query->held. */
int output_run_held(struct query *query, const struct strv *more, struct err *err);
/* Writes to the stdout of the shim. */
void output_write(const struct query *query, const struct buf *text);

/* Removes what is out of scope from a client's JSON. False if its shape is not a known one. */
typedef bool json_scoper(struct json_object *root, void *context);
/*
 * Runs the call, with @more after its arguments, and prints its JSON once @scope has been through
 * it. Some releases ignore every filter with --json. Output that is not JSON is an error.
 */
int output_run_json(struct query *query, const struct strv *more, json_scoper *scope, void *context,
		    struct err *err);
/* Keeps those elements of the array @key for which @keep is true. False if there is no array. */
bool json_keep(struct json_object *object, const char *key,
	       bool (*keep)(struct json_object *element, void *context), void *context);
/* A json_scoper for slurmctld's jobs and steps. @jobs is a struct jobs. */
bool json_scope_queue(struct json_object *root, void *jobs);
