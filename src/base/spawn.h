/* The one way to start a program outside the jail, or a child that reports to its parent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

#define SPAWN_FDS_MAX 16

struct spawn {
	const char *path;  /* absolute */
	char *const *argv; /* with argv[0] */
	char *const *env;  /* the whole environment; NULL is empty */
	const char *cwd;   /* NULL is "/" */
	/* fds[i] becomes descriptor i. -1 or missing is /dev/null for 0 to 2, else closed. */
	const int *fds;
	size_t fd_count;
	bool new_session;
	/* The child borrows our memory until it execs, so @prepare may only make system calls. */
	bool shares_memory;
	int death_signal; /* sent to the program when the calling thread ends; 0 for none */
	/*
	 * If set, runs in the child once all the above is in place. It returns 0 to go on to
	 * execve, or -1 with @err filled, or execs by itself.
	 */
	int (*prepare)(const struct spawn *spawn, struct err *err);
	void *context;
};

/*
 * Starts the program with default signal handling and no other descriptor. Returns its pid once
 * it has been executed, or -1.
 */
pid_t spawn_start(const struct spawn *spawn, struct err *err);
/*
 * fork(2), with a stream socket between the two: in each, *@channel is its own end, and the other
 * is closed. Returns -1 with errno set.
 */
pid_t spawn_fork(int *channel);
/* In such a child: says that it has started, if @result is not negative, or sends @err. */
int spawn_report(int channel, int result, const struct err *err);
/* In its parent: returns 0, or -1 with the child's error. A child that ends in silence failed. */
int spawn_await_report(int channel, struct err *err);
/* Runs @probe in a child, which it may spoil, and returns 0 or -1 as it did. */
int spawn_probe(int (*probe)(struct err *err), struct err *err);

/* Reaps @pid and returns its wait status, or -1. */
int spawn_wait(pid_t pid);

/*
 * Runs the program with its stdout appended to @out, and returns its wait status. Kills it and
 * fails once @out passes @limit, or after @timeout_ms (-1: no limit). With new_session, its
 * whole process group is killed then.
 */
int spawn_capture(const struct spawn *spawn, struct buf *out, size_t limit, int timeout_ms,
		  struct err *err);

/* A wait status as a shell reports it: the exit status, or 128+N for signal N. */
int status_to_exit(int wait_status);
/* Ends this process as @wait_status says, by the same signal if need be, with no core dump. */
void exit_as(int wait_status) __attribute__((noreturn));
/* Restores the default action of every signal, and unblocks all. */
void signals_reset(void);
