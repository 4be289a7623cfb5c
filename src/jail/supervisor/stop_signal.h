/*
 * How --stop tells a login jail's supervisor to end it: this signal, sent with sigqueue(3). The
 * first gets the command a SIGTERM, and one that comes after the grace ends the jail. The signal is
 * ignored by default, so it cannot cut short what sjail does before and after the jail.
 */
#pragma once

#include <errno.h>
#include <signal.h>

#include "base/err.h"

#define STOP_SIGNAL SIGURG
#define STOP_GRACE_MS 2000

/* Whatever the command made of its SIGTERM, a script must not take a stopped run for a success. */
static inline int stop_signal_fail(struct err *err)
{
	err_set(err, "this jail was ended by `sjail --stop`");
	err->errnum = ECANCELED;
	err->status = 128 + SIGTERM;
	return -1;
}
