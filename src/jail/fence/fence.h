/*
 * The fence: confinement of a jail that shares the host's network. Its processes cannot connect
 * by themselves; a supervisor outside checks each address and makes the call on their socket.
 */
#pragma once

#include "policy/policy.h"

struct fence_spec {
	const struct policy *policy;
	char *const *helper_env; /* for asking the chaperon about Slurm's nodes and ports */
	bool in_job;
	/*
	 * The jail has a network namespace of its own, or stands in for one: beside the proxy and
	 * network.direct, only ports that the jail itself listens on are in reach.
	 */
	bool private;
	int proxy; /* where the proxy's connections go (see HELPER_FD_LISTEN), or -1 */
};

/* Returns 0 if this kernel can run the fence; otherwise @err names what is missing. */
int fence_available(struct err *err);

/*
 * Starts the supervisor as a child of the caller, outside the jail. Returns its pid, and in
 * *@control the descriptor for fence_enter(). It ends with the caller.
 */
pid_t fence_start(const struct fence_spec *spec, int *control, struct err *err);

/*
 * Puts the calling process, and all that it will start, behind the fence, and closes @control.
 * Call it inside the jail, after no_new_privs and before the payload. Many processes may each
 * call it with a copy of @control.
 */
int fence_enter(int control, struct err *err);
