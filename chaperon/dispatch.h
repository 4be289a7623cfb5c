/* From a connection to the handler for its command. */
#pragma once

#include "chaperon/call/client.h"

/* Serves the shim at @socket, to the end. */
void dispatch(const struct policy *policy, int socket);
/* Tells the shim at @socket that it is not served, and why. */
void dispatch_turn_away(int socket, const char *message);
