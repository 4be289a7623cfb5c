/*
 * Reading secrets where they are kept, outside the jail. Nothing is read or run from a place that a
 * jail can write, and no error quotes what was read. For a source that is absent, these fail with
 * err->errnum set to ENOENT.
 */
#pragma once

#include "base/buf.h"
#include "policy/credential.h"

/* Where a credential's command is looked for, and all the PATH that it gets. */
#define SOURCE_PATH "/usr/local/bin:/usr/bin:/bin"

/* The canonical form of @path, which may start with ~/. The caller frees it. */
char *source_path(const struct policy *policy, const char *path, struct err *err);
int source_read_file(const struct policy *policy, const char *path, struct buf *text,
		     struct err *err);
struct json_object *source_read_json(const struct policy *policy, const char *path,
				     struct err *err);
/* Runs @argv from /, and appends what it prints. */
int source_run(const struct policy *policy, char *const *argv, struct buf *output, struct err *err);

/* A copy of @text without the blanks around it, if it can go in a header. */
char *source_check_secret(const char *text, struct err *err);
/* The present secret of a credential from a variable, a file or a command. */
char *source_secret(const struct policy *policy, const struct credential *credential,
		    struct err *err);
/* Starts the error for an absent source. Returns -1. */
int source_absent(struct err *err, const char *what);
