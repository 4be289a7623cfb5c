/* What all connections of one sjail-proxy share. Each connection has a thread of its own. */
#pragma once

#include "policy/policy.h"
#include "proxy/upstream.h"

struct proxy {
	const struct policy *policy;
	struct upstream http_upstream, tunnel_upstream;
	const char *token;   /* the password that clients must give, or NULL */
	struct vault *vault; /* NULL if no credential is on offer */
};

/*
 * Serves what arrives at @listener (see HELPER_FD_LISTEN) until @stop, if not -1, is readable, or a
 * signal says to end. It does not wait for open connections: they end with the process.
 */
int proxy_serve(const struct proxy *proxy, int listener, int stop, struct err *err);
/* Serves one client to the end, and closes @fd. */
void proxy_serve_client(const struct proxy *proxy, int fd);
