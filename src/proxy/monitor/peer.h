/*
 * A client that obeys $http_proxy sends even its own job's nodes here. No list in $no_proxy could
 * name them all, so the proxy serves them itself, by the fence's rules and with the fence's code.
 */
#pragma once

#include "proxy/monitor/route.h"

/*
 * For a @route that policy has refused. Returns false, with @err untouched, unless it leads to an
 * unprivileged port of a node. Otherwise it connects *@server or fills @err, and records which.
 */
bool peer_open(const struct proxy *proxy, const struct route *route, int *server, struct err *err);
