/*
 * How a login jail is seen and stopped from another host, with no daemon and no lock. A process of
 * its own keeps the record state_dir/running/JAIL fresh, and looks for a --stop.
 */
#pragma once

#include "policy/policy.h"

#define PRESENCE_VERSION 1
/* A short command leaves no record. So only a look this much later is sure to see a jail. */
#define PRESENCE_SETTLE_MS 900
#define PRESENCE_SILENT_SECONDS 30

struct presence {
	pid_t pid;
	int socket;
	bool began_stopped;
};

/* For the supervisor. After a failure there is nothing to end. */
int presence_start(struct presence *presence, const struct policy *policy, struct err *err);
/*
 * Has a --stop asked for this jail's end? From another host it may cancel a job, and so let the
 * command finish, before the next look.
 */
bool presence_was_stopped(const struct presence *presence, const struct policy *policy);
void presence_end(struct presence *presence);

/*
 * Appends the records in @state_dir to the array @jails, each with a "state": "running", or
 * "silent" after PRESENCE_SILENT_SECONDS without a sign of life.
 */
int presence_list(const char *state_dir, struct json_object *jails, struct err *err);

/*
 * Ask all jails of a stopped project, or the one of @record, to end. Neither needs room on the
 * disk. Repeat them until the jails are gone. They return -1 with errno set.
 */
int presence_stop_all(const char *project_state);
int presence_stop_one(struct json_object *record);
/* The same for a supervisor on this host, first asked at clock_ms() @since. */
void presence_stop_local(pid_t supervisor, long long since);
