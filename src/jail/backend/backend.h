/* Backends: each applies a plan by its own means, and leaves an init running in the result. */
#pragma once

#include "jail/backend/jail_state.h"
#include "policy/backends.h"

/* In place of -1: this backend cannot run the plan on this host, so another may be tried. */
#define BACKEND_UNAVAILABLE (-2)

struct backend {
	const char *name;
	/* How its jails differ from native ones while keeping the promises; NULL-terminated. */
	const char *const *differences;
	const char *gap;    /* one that must be accepted wherever it runs, or NULL */
	bool late_copies;   /* private copies go in once it has started: stand_in_mount_late() */
	bool joinable;	    /* its namespaces can be entered from outside */
	bool always_fenced; /* it never makes a network namespace */
	bool mounts;	    /* its view is made of mounts, which can be lost */
	bool own_root;	    /* they are those of jail->built, on an empty root */
	/*
	 * Starts init with @control as its connection. It may change jail->network from NETWORK_OWN
	 * to NETWORK_FENCED, add to jail->filter, and adapt the environment in jail->launch.
	 */
	int (*start)(struct jail *jail, int control, struct err *err);
};

#define BACKEND_DECLARATION(ID, name) extern const struct backend backend_##name;
BACKEND_ROWS(BACKEND_DECLARATION)

/* NULL for BACKEND_AUTO, and past the last backend. */
const struct backend *backend_get(enum backend_name name);
/* Starts the backend that the policy names, or the strongest that works, and waits for init. */
int backend_start(struct jail *jail, struct err *err);
/* Ends every process in the jail, and the fence. */
void backend_stop(struct jail *jail);

/* The system's own copy of the program @name, which the caller frees. PATH is not searched. */
char *backend_find_program(const char *name, struct err *err);
