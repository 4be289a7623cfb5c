/*
 * Paths and Slurm limits that the user granted to a project. They are kept in its state, and are
 * a layer of the policy between the user's config and the flags. For hosts, see grants.h.
 */
#pragma once

#include "policy/keys.h"

#define GRANTED_VERSION 1
#define GRANTED_MAX 256
#define GRANTED_DIR "grants/policy"

enum grant_kind {
	GRANT_RO,
	GRANT_RW,
	GRANT_LIMIT,
};

struct grant {
	enum grant_kind kind;
	char *value; /* a path as the user spelled it, or KEY=VALUE as limit_parse() gives it */
	char *real;  /* the canonical path; a grant never follows a link to another place */
};

struct granted {
	struct grant *v;
	size_t n;
};

void granted_free(struct granted *list);
#define auto_granted __attribute__((cleanup(granted_free)))

/* "ro", "rw" or "limit". */
const char *grant_kind_name(enum grant_kind kind);

/* One of slurm.limits with a value. */
struct limit {
	const struct key *key;
	int64_t number;	   /* -1 is no limit */
	const char *entry; /* of a list, pointing into the text; else NULL */
};

/* The key in "KEY" or "KEY=VALUE", with or without "slurm.limits."; or NULL. */
const struct key *limit_key(const char *text);
int limit_parse(struct limit *limit, const char *text, struct err *err);
/* KEY=VALUE in its one spelling. */
char *limit_text(const struct limit *limit);
/* Does @policy have this very value, or allow this entry? */
bool limit_holds(const struct limit *limit, const struct policy *policy);

/* Appends the grant that the stored @text holds. */
int granted_parse(struct granted *list, const char *text, size_t len, struct err *err);
/* Fills the zeroed @list. With @fresh it sees what another host has only just changed. */
int granted_read(const struct policy *policy, struct granted *list, bool fresh, struct err *err);
/* Stores @grant in place of any other for that path or limit. It checks nothing. */
int granted_store(const struct policy *policy, const struct grant *grant, struct err *err);
int granted_remove(const struct policy *policy, const struct grant *grant, struct err *err);

/* Adds @grant to a policy, whose `enforce` section and seal are still to come. */
int grant_apply(struct policy *policy, const struct grant *grant, struct err *err);
/* The same for all that are stored. */
int granted_load(struct policy *policy, struct err *err);

/* The rule by which a grant gives @policy the canonical @real with this access, or NULL. */
const struct rule *granted_rule(const struct policy *policy, const char *real, bool writable);
bool granted_any(const struct policy *policy);
/*
 * Fills the zeroed @fresh with the sealed @policy under today's grants, and returns 1; or returns 0
 * if neither has any. Without @may_add it takes no new path. A grant that fails a check is left
 * out, and the reason is put under its path in the object @refused, which may be NULL.
 */
int granted_refresh(struct policy *fresh, const struct policy *policy, bool may_add,
		    struct json_object *refused, struct err *err);
/* Has the project's running jails, on every host, look at its grants and requests. */
void granted_announce(const struct policy *policy);
/* A value that changes with each such announcement, at the cost of one request to a server. */
int64_t granted_stamp(const struct policy *policy);
