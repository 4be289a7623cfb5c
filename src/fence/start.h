/* How sjail-fence is started: with one frame on START_FD, which it answers by spawn_report(). */
#pragma once

#include "fence/fence.h"

#define START_FD 3

/* The frame's type. */
enum fence_role {
	ROLE_FENCE,
	ROLE_RELAY,
};

/* Its descriptors. */
enum {
	START_POLICY,
	START_JAIL,  /* the other end of fence_start()'s @control, or the relay's @inside */
	START_PROXY, /* may be missing */
};

/* The two roles. They return only on a failure, or when @monitor has hung up. */
void dispatcher_run(const struct fence_spec *spec, int control, int monitor);
int relay_prepare(const struct fence_spec *spec, int inside, struct err *err);
void relay_run(int monitor);
