/* The user's settings and instructions, as the jail gets them. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/* The rule by which the profile's @path is copied; NULL if it is absent, hidden or not allowed. */
const struct rule *settings_rule(const struct policy *policy, const char *path);
/* Appends the file of @rule without its secrets. @entry is the profile's; NULL for instructions. */
int settings_read(const struct policy *policy, const struct rule *rule, struct json_object *entry,
		  struct buf *out, struct err *err);
/* Lays the fields that @entry keeps, in @text, over the JSON in @old, if it is that. */
void settings_overlay(const struct policy *policy, struct json_object *entry, struct buf *text,
		      const struct buf *old);
