/*
 * The "agent" section of a profile, which docs/profiles.md describes. The rest of a profile is
 * ordinary config. Paths in the section start with "~/", and name places in the jail's home.
 */
#pragma once

#include "policy/merge.h"

#define PROFILE_FILE_BYTES_MAX (16U << 20) /* of an agent's settings */

/* Element @index of the array @key of @object, which may be NULL; NULL past the end. */
struct json_object *profile_item(struct json_object *object, const char *key, size_t index);

/* Checks the section of the profile @document, and applies each of its "when" entries that holds.
 */
int profile_apply(const struct merge *merge, struct json_object *document, struct err *err);

/* Where the user's own @path is on the host. The caller frees it. */
char *profile_source(const struct policy *policy, const char *path);
/* Where @path is in the jail, canonical. The caller frees it. */
char *profile_dest(const struct policy *policy, const char *path);

/*
 * Appends @env, with the variables that the agent would read from its own files. Those files are
 * appended to @files, if it is not NULL.
 */
void profile_variables(const struct policy *policy, char *const *env, struct strv *out,
		       struct strv *files);
/* Sets in @out each NAME=value line of @text, a file in dotenv's format. */
void profile_parse_dotenv(const char *text, struct strv *out);
