/*
 * A batch script leads its process group, so that `kill -- -$$` works. The group that Slurm made
 * cannot be that one, since its number is the waiter's. A sentry stays in Slurm's group, and what
 * is sent to that group (`scancel --full`, proctrack/pgid) goes on to the script's.
 */
#pragma once

#include <sys/types.h>

struct group {
	pid_t leader;
	pid_t sentry; /* a child; 0 if there is none */
};

/* Starts the sentry in the caller's group, with the caller's name. Every signal must be blocked. */
int group_watch(struct group *group, pid_t leader);
/* After SIGCHLD: passes on SIGSTOP and SIGKILL, which the sentry cannot. */
void group_check(struct group *group);
void group_release(struct group *group);
