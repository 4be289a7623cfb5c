/* Backends: each applies a plan by its own means, and leaves an init running in the result. */
#pragma once

#include "jail/instance.h"

/* In place of -1: this host cannot run the backend, so another one may be tried. */
#define BACKEND_UNAVAILABLE (-2)

struct backend {
	const char *name;
	bool shared_host; /* it makes no namespaces */
	/*
	 * Starts init with @control as its connection, and sets jail->pid. It may change the
	 * environment and the directory in jail->launch.
	 */
	int (*start)(struct jail *jail, int control, struct err *err);
};

extern const struct backend backend_native;

/* Starts the backend that the policy names, or the strongest that works, and waits for init. */
int backend_start(struct jail *jail, struct err *err);
/* Ends every process in the jail, and the fence. */
void backend_stop(struct jail *jail);
