/* Starting and ending a jail with its helpers. */
#pragma once

#include "jail/supervisor/helpers.h"
#include "jail/supervisor/jail.h"

/* Builds the jail, with no task in it yet. Every signal must be blocked. */
int jail_start(struct jail *jail, const struct jail_spec *spec, struct err *err);
/* Call it on SIGCHLD. Fails if the jail has lost its fence. */
int jail_reap(struct jail *jail, struct err *err);
/* Ends every process of the jail, and its helpers. Also needed after jail_start() failed. */
void jail_stop(struct jail *jail);
