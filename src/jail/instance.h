/* A running jail, as its supervisor holds it. */
#pragma once

#include "jail/backend/stage.h"
#include "jail/filter.h"
#include "jail/helpers.h"
#include "jail/jail.h"
#include "jail/launch.h"

#define JAIL_NAMESPACES_MAX 6

enum jail_network {
	NETWORK_OWN, /* a namespace with only loopback */
	NETWORK_FENCED,
	NETWORK_HOST,
};

struct jail {
	const struct jail_spec *spec;
	const struct backend *backend;
	enum jail_network network;
	struct filter_spec filter;
	struct launch launch; /* what all its tasks have in common */
	struct helpers helpers;
	int control; /* to init */
	pid_t pid;   /* the child that the backend started, or 0 */
	int fence;   /* for fence_enter(), or -1 */
	pid_t fence_pid;
	/* For the backends but the native one. */
	struct stage stage;
	int warden; /* the warden ends the jail when this closes; or -1 */
	int log;    /* the output of bwrap or firejail, or -1 */
	/* The user namespace first, the network's last. None if tasks cannot enter by themselves.
	 */
	int namespaces[JAIL_NAMESPACES_MAX];
	size_t namespace_count;
};

/* Builds the jail, with no task in it yet. Every signal must be blocked. */
int jail_start(struct jail *jail, const struct jail_spec *spec, struct err *err);
/* Call it on SIGCHLD. Fails if the jail has lost its fence. */
int jail_reap(struct jail *jail, struct err *err);
/* Ends every process of the jail, and its helpers. Also needed after jail_start() failed. */
void jail_stop(struct jail *jail);

/* The limit on memory that holds for this jail, login or job; -1 is none. */
int64_t jail_memory_mb(const struct jail_spec *spec);
/* Does network.direct have to be brought into the jail's own network namespace? */
bool jail_needs_relay(const struct jail *jail);

struct fence_hooks;
/* For backends: starts the fence, unless it runs already or the jail needs none. */
int jail_start_fence(struct jail *jail, const struct fence_hooks *hooks, struct err *err);
