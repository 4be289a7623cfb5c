/* What the user has been told of a project already, so that a start says only what is news. */
#pragma once

#include "policy/policy.h"

/* Zero it but for @policy. The record is read at the first question. */
struct told {
	const struct policy *policy;
	struct strv keys;
	bool loaded, changed;
};

/* A key names a fact: a word for its kind, a space, and what it is about. */
bool told_has(struct told *told, const char *key);
/* Records @key, and returns true if it is news. */
bool told_add(struct told *told, const char *key);
/* Stores what was added, and frees @told. A failure only means that it is told again. */
void told_finish(struct told *told);
#define auto_told __attribute__((cleanup(told_finish)))
