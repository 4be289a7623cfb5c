/* `sjail` inside a jail: no namespace can be made there, but seccomp and limits stack. */
#pragma once

#include "policy/policy.h"

/* What a process inside a jail can still give up. Zeroed changes nothing. */
struct jail_tightening {
	bool strict;		      /* the strict seccomp profile */
	const struct rules *deny;     /* more system calls; may be NULL */
	bool no_network;	      /* no new IP sockets, not even for loopback */
	int64_t processes, memory_mb; /* limits, if above zero */
};

/* Applies @tightening to the calling process and all that it will start. */
int jail_tighten(const struct jail_tightening *tightening, struct err *err);
