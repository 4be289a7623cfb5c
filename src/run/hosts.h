/* What a run reached on the network, and what it was refused, summed up from its audit records. */
#pragma once

#include "policy/policy.h"

#define HOSTS_MAX 1000 /* of each kind; a jail can make up any number */

struct hosts {
	const struct policy *policy; /* its profile names the agent's background traffic */
	const char *jail;
	/*
	 * By target, in order of first use: { "target", "count" }. A refused one also has "reason",
	 * "grantable", "granted" (since its last refusal) and "background".
	 */
	struct json_object *reached, *refused;
	int64_t more_reached, more_refused; /* connections past HOSTS_MAX */
};

void hosts_init(struct hosts *hosts, const struct policy *policy, const char *jail);
void hosts_free(struct hosts *hosts);
#define auto_hosts __attribute__((cleanup(hosts_free)))

/* For audit_read(), with a struct hosts. It needs the records of all jails, for the grants. */
bool hosts_note(struct json_object *record, void *hosts);
/* Is this refusal neither granted since, nor background traffic? */
bool hosts_needs_user(struct json_object *refusal);
