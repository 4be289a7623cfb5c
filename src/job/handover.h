/* How the plugin hands a task to sjail-enter. */
#pragma once

#define HANDOVER_PREFIX "SJAIL_PLUGIN_"

/* Set for every task that the plugin hands over: the task's own argv[0]. */
#define HANDOVER_ARGV0 "SJAIL_PLUGIN_ARGV0"
/* Set if sjail-enter was put before that argv[0], and not in its place. */
#define HANDOVER_PREPENDED "SJAIL_PLUGIN_PREPENDED"
/*
 * A socket on which sjail-enter may send the user's open log, for Slurm's late notices. If it sends
 * more, the plugin reads none of that, and runs `sjail-enter --settle` with the socket as stdin.
 */
#define HANDOVER_LOG_SOCKET "SJAIL_PLUGIN_LOG_SOCKET"
#define HANDOVER_SETTLE_SECONDS 10

/* Set to "batch" or "step" for a task that enforce.jobs jails, and that has no ticket. */
#define HANDOVER_FORCED "SJAIL_PLUGIN_FORCED"
/* With a number from 0: one NAME=value of such a task's own environment. */
#define HANDOVER_ASIDE "SJAIL_PLUGIN_ASIDE_"
/* What such a task has meanwhile: a fixed PATH, and the user's own values of these. */
#define HANDOVER_PATH "/usr/local/bin:/usr/bin:/bin"
#define HANDOVER_IDENTITY "HOME", "USER", "LOGNAME"

/*
 * The exit statuses of `sjail-enter --forced ACCOUNT PARTITION QOS`. Any other is a failure, whose
 * cause is on stderr. The three words are empty until the plugin is told that they are needed.
 */
enum {
	HANDOVER_FREE = 10,
	HANDOVER_JAILED,
	HANDOVER_NEEDS_GRANT
};
#define HANDOVER_VERDICT_SECONDS 30
