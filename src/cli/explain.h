/* --explain: what the jail makes of a path, a host or a name, and what would change that. */
#pragma once

#include "cli/cli.h"
#include "plan/plan.h"
#include "policy/hostrule.h"

struct question {
	const char *subject;
	const struct policy *policy; /* inside a jail, only what view_to_policy() gives */
	const struct plan *plan;     /* NULL inside */
	struct json_object *view;    /* NULL outside */
	char *const *env;
};

struct answer {
	const char *kind; /* "path", "host", "variable" or "command" */
	const char *verdict;
	char *real;   /* where a path leads, if elsewhere */
	char *reason; /* a clause */
	char *rule;   /* NULL if none applies */
	const char *layer, *origin;
	char *flag, *config;   /* what changes it; both NULL if nothing does */
	const char *advice;    /* otherwise what to do */
	const char *warning;   /* what that change would let out of the jail, or into it */
	bool config_loses;     /* to a rule of the same or a stronger layer */
	char *obstacle;	       /* why the obvious change does not work */
	char *grantable;       /* a path or host that a grant can add, as a shell's word; or NULL */
	const char *grant_key; /* "ro", "rw" or "allow" */
};

void answer_rule(struct answer *answer, const char *key, const struct rule *rule);
/* Suggests adding @value to the list @section.@key, which @flag (may be NULL) also does. */
void answer_change(struct answer *answer, const char *flag, const char *section, const char *key,
		   const char *value);
/* Says how to take back @rule, which only its owner can do. */
void answer_undo(struct answer *answer, const struct rule *rule);

/* Adds what limits mean for @to, of which @verdict was given. True if that completes @answer. */
bool explain_limit(struct answer *answer, const struct question *question,
		   const struct destination *to, struct verdict verdict);
int explain_path(struct answer *answer, const struct question *question, struct err *err);
