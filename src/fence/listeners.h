/* Which of this host's listening sockets are the jail's own. */
#pragma once

#include <stdint.h>

#include "fence/fence.h"
#include "policy/hostrule.h"

/* From the most open to the least. */
enum listener {
	LISTENER_NONE,
	LISTENER_OWN,
	LISTENER_PROJECT, /* another job's or step's of this project */
	LISTENER_FOREIGN,
	/* On localhost alone, or another user's on any loopback; or the kernel does not say. */
	LISTENER_PRIVATE,
};

/* Notes that the jail holds the socket with this cookie. */
void listeners_add(const struct fence_spec *spec, uint64_t cookie);

/* Who would get a TCP connection to @address, which is one of this host's? */
enum listener listeners_find_tcp(const struct address *address, unsigned int port);
/* The same, but it tells the project's other jails from strangers. */
enum listener listeners_find_in_project(const struct fence_spec *spec,
					const struct address *address, unsigned int port);
/* Who listens on the abstract @name, of @len bytes with its leading NUL, with a socket of @type? */
enum listener listeners_find_abstract(const char *name, size_t len, int type);
