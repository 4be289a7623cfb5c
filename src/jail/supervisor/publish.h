/* --publish: a port on the host's loopback that leads the user, and nobody else, into the jail. */
#pragma once

#include "jail/backend/jail_state.h"

#define PUBLISH_MAX 16

struct published {
	unsigned int outer, inner;
};

/* Reads "[OUTER:]INNER". */
int publish_parse(struct published *ports, const char *text, struct err *err);
/* Serves spec->publish for the started @jail. Returns the pid of the child that does, 0 or -1. */
pid_t publish_start(const struct jail *jail, struct err *err);
/* Closes the ports, and every connection. @publisher is what publish_start() returned. */
void publish_stop(pid_t publisher);
