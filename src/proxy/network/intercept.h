/* A tunnel to a credential's host: the proxy ends TLS, and puts secrets into the requests. */
#pragma once

#include "proxy/network/ask.h"
#include "proxy/network/service.h"

/* @client holds its TLS hello, and @server is connected as @remote says. */
void intercept(const struct service *service, struct remote *remote, struct stream *client,
	       struct stream *server);
