/* A tunnel to a credential's host: the proxy ends TLS, and puts secrets into the requests. */
#pragma once

#include "proxy/route.h"

/* @client holds its TLS hello, and @server is connected as @route says. */
void intercept(const struct proxy *proxy, struct route *route, struct stream *client,
	       struct stream *server);
