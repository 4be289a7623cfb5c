/* Resolving the paths of a policy, without following a link that a jail could have planted. */
#pragma once

#include "policy/policy.h"

struct walk {
	/* If set, a link that one of this user's jails could have planted is an error. */
	const struct policy *distrust;
	/* If set, what lies outside the trees that it lists is taken as written. */
	const struct policy *confine;

	char *real; /* canonical as far as it exists */
	bool absent;
	/* What decided the result, canonical: every link, each place left by "..", and @real. */
	struct strv stops;
};

void walk_free(struct walk *walk);
#define auto_walk __attribute__((cleanup(walk_free)))

/* Resolves the absolute @path. */
int walk_path(struct walk *walk, const char *path, struct err *err);
/* The absolute @path, clean, with its links kept unless a ".." in it depends on them. */
char *walk_spelling(const struct walk *walk, const char *path);
/*
 * The absolute @path, spelled from the last link that a jail could have planted on: what to show a
 * user, who may then name it. The caller frees it.
 */
char *path_past_planted(const struct policy *policy, const char *path);
/* Fills in the canonical path of each of @policy's rules. */
int resolve_rules(struct policy *policy, struct err *err);
/* The same for an `enforce` section, whose ceilings no link of the user's can move. */
int resolve_bounds(struct policy *site, struct err *err);

/* Where a path rule leads: its canonical path, or the one written if it is absent. */
static inline const char *rule_path(const struct rule *rule)
{
	return rule->real ? rule->real : rule->value;
}

/* Is @path within @rule, by either of its spellings? */
bool rule_holds(const struct rule *rule, const char *path);
