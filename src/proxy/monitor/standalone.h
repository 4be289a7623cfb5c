/* sjail-proxy on its own, for a container: the options, the socket, and the files for the client.
 */
#pragma once

#include "policy/policy.h"

struct standalone {
	struct policy policy;
	char *token;
	int listener;
	int state; /* as HELPER_FD_STATE, or -1 */
};

/*
 * Fills @standalone from the command line, and cuts the environment down to what a jail's proxy
 * has. Returns 1 if there is nothing to serve, as after --help.
 */
int standalone_start(struct standalone *standalone, int argc, char **argv, struct err *err);
