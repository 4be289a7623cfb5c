/* The user's running jails on all hosts: this host's supervisors are asked, and others' records. */
#pragma once

#include "policy/policy.h"

/*
 * Appends an object to the array @jails for each, with "state" and "host", and what is known of
 * "jail", "pid", "job" (for a step on this host), "project", "project_state", "profile", "backend",
 * "network", "started" and "error". "local" says that the kernel vouches for "pid". Silent jails
 * are included, and another host's may be missing for PRESENCE_SETTLE_MS. After a failure @jails
 * holds all that could be found.
 */
int running_list(struct json_object *jails, const struct policy *policy, int timeout_ms,
		 struct err *err);

/* Appends each of the user's state directories that is known, that of @policy first. */
void running_state_dirs(const struct policy *policy, struct strv *directories);

/* Is @jail a login jail of the project of @policy? */
bool running_in_project(struct json_object *jail, const struct policy *policy);
bool running_is_silent(struct json_object *jail);
/* Sleeps until running_list() sees each jail that had started at clock_ms() @since. */
void running_settle(long long since);
