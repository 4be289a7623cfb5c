/* Bringing a change of a project's grants to its running jails, and saying how far it got. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/*
 * Appends to @out a line for each jail on this host that differs about the canonical @path, and
 * adds "jails" to @report. Returns how many differ.
 */
size_t grant_reach(const struct policy *policy, const char *path, struct json_object *report,
		   struct buf *out);
