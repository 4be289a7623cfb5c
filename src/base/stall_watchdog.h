/*
 * A dead file server makes a look-up hang. A second thread names the path, and may give up in the
 * end. It says nothing of a wait for anything else. A process has one, and its children have none.
 */
#pragma once

#include "base/err.h"

#define STALL_GIVE_UP_SECONDS 120

struct stall_watch {
	int fd; /* for the messages, or -1 */
	const char *prefix;
	const char *remedy;
	/* 0 is never. A SIGINT or SIGTERM that the process is holding back also ends the wait. */
	int give_up_seconds;
	int status;						/* to exit with then */
	void (*before_exit)(int socket, const struct err *why); /* or NULL */
	int socket;
};

/* Replaces any earlier watch. The strings must last until stall_watchdog_stop(). */
void stall_watchdog_start(const struct stall_watch *wanted);
/*
 * When things are slow and the main thread's system call names no path, as when it waits for a
 * child, the filesystem of @path is asked whether it answers. This holds for later watches too.
 */
void stall_watchdog_suspect(const char *path);
/* For a long loop, whose system calls can look like one that never ends: it has moved on. */
void stall_watchdog_step(void);
void stall_watchdog_stop(void);
