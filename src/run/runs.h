/*
 * A project's runs. A run is one login jail, with the jobs that keep its id. Its record is the
 * pair of "start" and "end" events in the audit log, so it costs a start nothing, has the log's
 * version, and is kept for audit.keep_days.
 */
#pragma once

#include "policy/policy.h"

enum run_state {
	RUN_RUNNING,
	RUN_ENDED,   /* by itself, or by a signal */
	RUN_STOPPED, /* by --stop */
	RUN_LOST,    /* gone with no record of its end: sjail was killed, or its host went down */
};

struct run {
	char *jail, *host;
	char *command;		/* its name alone */
	char *profile;		/* or NULL */
	int64_t started, ended; /* seconds since the epoch; @ended is 0 without a record */
	enum run_state state;
	int status;   /* sjail's exit status; -1 without a record */
	int signal;   /* that ended the command, or 0 */
	char *reason; /* why sjail itself failed, or NULL */
};

void run_free(struct run *run);
#define auto_run __attribute__((cleanup(run_free)))
/* "running", "ended", "stopped" or "lost". */
const char *run_state_name(enum run_state state);

/*
 * Fills the zeroed @run with that of the jail whose id starts with @jail, or for NULL with the
 * latest. Fails with ENOENT in err->errnum if there is none.
 */
int runs_find(struct run *run, const struct policy *policy, const char *jail, struct err *err);

/*
 * Fails with EBUSY in err->errnum if the project has a running jail or an unfinished job on any
 * node, and without it if that cannot be told. @policy is from policy_load_state(), and @env is
 * the caller's environment.
 */
int runs_check_idle(struct policy *policy, char *const *env, struct err *err);
