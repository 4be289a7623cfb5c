/* The jail's init: it starts tasks for those outside, passes on their signals, and reaps. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

struct init_spec {
	int control;	   /* to the supervisor; the jail ends when it closes */
	bool proxy;	   /* listen for the proxy, in this network namespace */
	int terminal;	   /* the master side of a terminal made beforehand, or -1 */
	const int *shared; /* descriptors for the supervisor */
	size_t shared_count;
};

/*
 * Turns the calling process, which the backend has confined, into init. It gives up its
 * privileges and every other descriptor, then sends MESSAGE_READY. Returns only on failure.
 */
int init_run(const struct init_spec *spec, struct err *err);
/* Opens the master side of a new terminal. Returns -1 with errno set. */
int init_open_terminal(void);
