/*
 * The table of keys. Loading, merging, enforcing, freezing and the reference in the manual all come
 * from it: a new key is one row in keys.c and one field in struct policy.
 */
#pragma once

#include "policy/policy.h"

enum key_type {
	KEY_BOOL,    /* bool */
	KEY_NUMBER,  /* int64_t; null in config is -1, no limit */
	KEY_CHOICE,  /* an enum */
	KEY_TEXT,    /* char *, or NULL */
	KEY_LIST,    /* struct rules, from an array of strings */
	KEY_MAP,     /* struct rules of NAME=value, from an object of strings */
	KEY_OBJECTS, /* a JSON array of credentials */
	KEY_STRINGS, /* struct strv; internal keys only */
	KEY_JSON,    /* any JSON object; internal keys only */
	KEY_ID,	     /* uid_t or gid_t; internal keys only */
};

enum key_flag {
	KEY_PATH = 1 << 0, /* ~ and $VAR are expanded, and the result is made absolute */
	KEY_HOST = 1 << 1, /* entries are host rules */
	KEY_DENIES =
		1 << 2,	   /* a list whose entries only take away; others are capped by `enforce` */
	KEY_ONLY = 1 << 3, /* a list that allows anything while it is empty */
	KEY_PROJECT = 1 << 4,  /* .sjail.json may tighten it */
	KEY_RISING = 1 << 5,   /* true, or a larger number, is the stricter */
	KEY_ENFORCE = 1 << 6,  /* valid only under `enforce` */
	KEY_INTERNAL = 1 << 7, /* frozen, but never in config */
	KEY_REQUIRED = 1 << 8, /* a frozen policy without it is invalid */
	KEY_WIDENS = 1 << 9,   /* it can give a jail more: see struct key */
};

struct choice {
	const char *name;
	int rank; /* lower is stricter; equal ranks cannot stand in for each other */
};

struct key {
	const char *name; /* dotted */
	enum key_type type;
	size_t offset; /* in struct policy */
	unsigned int flags;
	/*
	 * For a key that widens a jail: globs of the other keys whose enforcement it could get
	 * round. Where a site enforces one of them, and not this key, a scalar is capped at
	 * @harmless, and a list takes only the site's entries. Paths, hosts and variables are
	 * judged one by one instead.
	 */
	const char *const *gets_round;
	int64_t harmless;
	const char *doc;
	int64_t initial;	      /* of a bool or a number */
	const struct choice *choices; /* in the enum's order; ends with a NULL name */
	int (*check)(const char *value, struct err *err); /* of a text, or each entry */
};

/* Ends with a NULL name. */
extern const struct key policy_keys[];
#define keys_each(key_) for (const struct key *key_ = policy_keys; key_->name; key_++)

/* The field of @policy that @key describes. */
#define KEY_FIELD(type, policy, key) ((type *)((char *)(policy) + (key)->offset))

const struct key *key_find(const char *name);
bool key_is_scalar(const struct key *key);
/* Is @name what comes before a dot in some key that config can hold? */
bool key_is_section(const char *name);
/* The key, section or one of the NULL-terminated @others that is most like @name. */
char *key_nearest(const char *name, bool enforce, const char *const *others);
/* "a, b or c". */
char *key_choices_text(const struct key *key);

/* A bool, number or choice as a number. */
int64_t key_get(const struct policy *policy, const struct key *key);
void key_put(struct policy *policy, const struct key *key, int64_t value);
/* Is @value the same as @bound, or stricter? */
bool key_within(const struct key *key, int64_t value, int64_t bound);

/* Gives every key of the zeroed @policy its default. */
void policy_init(struct policy *policy);
/* Notes who set @key, for policy_source(). */
void policy_set_source(struct policy *policy, const struct key *key, enum layer layer,
		       const char *origin);

struct rule *rules_add(struct rules *list, const char *value, enum layer layer, const char *origin);
void rules_remove(struct rules *list, size_t index);
bool rules_have(const struct rules *list, const char *value);
void rules_free(struct rules *list);
/* The values, for a message: "a, b", or "nothing". */
char *rules_text(const struct rules *list);

#define auto_policy __attribute__((cleanup(policy_free)))
