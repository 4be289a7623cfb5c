/* From a connection to the handler for its command. */
#pragma once

#include "chaperon/call/client.h"

/* Serves the shim at @socket, to the end. */
void dispatch(const struct policy *policy, int socket);
/* Tells the shim at @socket that it is not served, and why. */
void dispatch_turn_away(int socket, const char *message);

/* How long a command waits for a filesystem that does not answer, and what it then advises. */
#define STALL_SECONDS 20
#define STALL_REMEDY "try again when it does, or use Slurm's commands outside the jail"
