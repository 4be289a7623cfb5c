/*
 * A tunnel to a credential's host, or to a limited one: the proxy ends TLS, has the requests
 * checked, and puts secrets into them.
 */
#pragma once

#include "proxy/network/ask.h"
#include "proxy/network/service.h"

/* @client holds its TLS hello, and @server is connected as @remote says. */
void intercept(const struct service *service, struct remote *remote, struct stream *client,
	       struct stream *server);
/* The same for a tunnel with no TLS to a limited host. It must be HTTP, and gets no secret. */
void intercept_plain(struct remote *remote, struct stream *client, struct stream *server);
