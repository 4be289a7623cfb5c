/*
 * How --stop tells a login jail's supervisor to end it: this signal, sent with sigqueue(3). The
 * first gets the command a SIGTERM, and one that comes after the grace ends the jail. The signal is
 * ignored by default, so it cannot cut short what sjail does before and after the jail.
 */
#pragma once

#include <signal.h>

#define STOP_SIGNAL SIGURG
#define STOP_GRACE_MS 2000
