/*
 * What Landlock does not govern: a file's mode, owner, times and attributes, and on old kernels its
 * length and its socket. These calls go to the fence's process, which opens the file itself, checks
 * where it is, and makes the change on that descriptor. It also sets the affinity of threads.
 */
#pragma once

#include "base/strv.h"
#include "fence/entry.h"

#define GUARD_CALLS_MAX 32

struct guard {
	struct strv writable, visible, hidden; /* canonical trees */
};

/* Fills @numbers with the calls to hand to guard_handle(), and returns their count. */
size_t guard_list_calls(int *numbers);
/* In the fence, on many threads at once. The result is a value or a negative errno. */
long guard_handle(const struct guard *guard, int listener, const struct seccomp_notif *call);
bool guard_may_connect(const struct guard *guard, int socket_file);
