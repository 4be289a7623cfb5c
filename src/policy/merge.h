/* Laying one config layer over a policy. */
#pragma once

#include "policy/policy.h"

#define CONFIG_VERSION 1
#define CONFIG_LIST_MAX 4096
#define PROJECT_CONFIG_LIST_MAX 256
#define CONFIG_VALUE_MAX 4096

struct merge {
	struct policy *policy;	      /* the target */
	const struct policy *context; /* gives the user, the home and the project */
	enum layer layer;
	const char *origin;
	const char *section;	   /* for messages: what comes before a key's own name, or NULL */
	const char *const *others; /* further keys at this level, which the caller deals with */
	const char *base;	   /* where relative paths start; NULL refuses them */
	char *const *env;
	bool check_only; /* the layer does not apply here, so a variable may be unset */
};

/* Merges the keys of @object alone. */
int merge_object(const struct merge *merge, struct json_object *object, struct err *err);
/*
 * Merges a whole file, with those of its `projects` sections that apply, and checks the others. Of
 * @merge, it sets @section and @others itself.
 */
int merge_document(const struct merge *merge, struct json_object *document, struct err *err);
/* Expands ~ and $VAR as @merge's layer allows. The result is absolute, but may hold "..". */
char *merge_expand_path(const struct merge *merge, const char *text, struct err *err);
