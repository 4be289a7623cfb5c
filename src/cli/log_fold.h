/* The log for a person: repeated records become one, and routine ones are left out. */
#pragma once

#include "base/json.h"

/* Zeroed is empty. */
struct log_fold {
	struct json_object *groups;
	size_t left_out;
};

void log_fold_free(struct log_fold *fold);
#define auto_log_fold __attribute__((cleanup(log_fold_free)))

/* The first pass, for audit_read() with a struct log_fold. */
bool log_fold_count(struct json_object *record, void *fold);
/*
 * The second pass. Is @record to be shown? It loses the members that say nothing new, and gets
 * "times" and "last" if it stands for several.
 */
bool log_fold_show(struct log_fold *fold, struct json_object *record);
