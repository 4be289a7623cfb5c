/* The variables by which the plugin hands a task to sjail-enter. */
#pragma once

/* Set for every task that the plugin hands over: the task's own argv[0]. */
#define HANDOVER_ARGV0 "SJAIL_PLUGIN_ARGV0"
/* Set if sjail-enter was put before that argv[0], and not in its place. */
#define HANDOVER_PREPENDED "SJAIL_PLUGIN_PREPENDED"
/* A socket on which sjail-enter may send the user's open log, for Slurm's late notices. */
#define HANDOVER_LOG_SOCKET "SJAIL_PLUGIN_LOG_SOCKET"
