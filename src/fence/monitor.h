/*
 * The fence's monitor: a second process, which does the few things that need the user's files or
 * another program. In a process that has started none, each function does its work directly.
 */
#pragma once

#include "base/wire.h"
#include "fence/fence.h"

/* Call it while there is one thread. Returns a descriptor that hangs up if the monitor ends. */
int monitor_start(const struct fence_spec *spec, bool for_relay, struct err *err);

/* With the fields of the request, and of the answer. */
enum monitor_request {
	MONITOR_AUDIT,	      /* event, target, why denied or "", whether it is the last */
	MONITOR_DESCRIBE,     /* an argument of `sjail-chaperon --describe`: its output */
	MONITOR_RESOLVE,      /* a name: its addresses, one on each line */
	MONITOR_PUBLISH,      /* nothing; sent at the start: see addresses_publish() */
	MONITOR_PUBLISHED,    /* nothing: see addresses_list() */
	MONITOR_LISTENING,    /* an array of cookies, and whether they listen or are forgotten */
	MONITOR_LISTENER,     /* a socket's cookie: 1 if one of the project's steps listens on it */
	MONITOR_ALERT,	      /* nothing: see worker_alert_send() */
	MONITOR_OPEN_PROCESS, /* a pid, and "status", "stat" or "mem": a descriptor */
	MONITOR_OPEN_PATH,    /* a path, O_NOFOLLOW or 0, RESOLVE_ flags: an O_PATH descriptor */
	MONITOR_START_MAKER,  /* nothing: the channel to the socket maker */
	MONITOR_REQUEST_COUNT,
};

/* @fields may be NULL, and @fd -1. A text is the whole of @answer's body. Thread-safe. */
int monitor_ask(const struct fence_spec *spec, enum monitor_request type, const struct buf *fields,
		int fd, struct frame *answer, struct err *err);
/* For a request whose one field is @word. Appends the answer's lines. */
int monitor_ask_lines(const struct fence_spec *spec, enum monitor_request type, const char *word,
		      struct strv *lines, struct err *err);
/* These return a descriptor, or a negative errno. No path leads through a link of /proc's. */
int monitor_open_process(pid_t pid, const char *name);
int monitor_open_path(int dir, const char *path, int flags, unsigned int resolve);

/* In the monitor: carries out @request. */
int monitor_carry_out(const struct fence_spec *spec, bool for_relay, struct frame *request,
		      struct frame *answer, struct err *err);
