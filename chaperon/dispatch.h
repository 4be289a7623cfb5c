/* From a connection to the handler for its command, and into the audit log. */
#pragma once

#include "chaperon/client.h"

/* Serves the shim at @socket, to the end. */
void dispatch(const struct policy *policy, int socket);
/* Tells the shim at @socket that it is not served, and why. */
void dispatch_turn_away(int socket, const char *message);

/* Writes the request's audit record before the real client first runs, which it must not without.
 */
int dispatch_allow(struct request *request, const struct client_call *call, struct err *err);
