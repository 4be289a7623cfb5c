/* What the monitor's threads share. Each serves one channel to the network side. */
#pragma once

#include "policy/policy.h"
#include "proxy/monitor/upstream.h"

struct proxy {
	const struct policy *policy;
	struct upstream http_upstream, tunnel_upstream;
	const char *token;   /* the password that clients must give, or NULL */
	struct vault *vault; /* NULL if the jail has no authority to trust */
};

/*
 * Starts the network side on @listener (see HELPER_FD_LISTEN), and answers its requests until
 * @stop, if not -1, is readable, or a signal says to end. Threads are still running on return.
 */
int proxy_serve(const struct proxy *proxy, int listener, int stop, struct err *err);
