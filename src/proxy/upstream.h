/* A site's own HTTP proxy, through which sjail-proxy reaches other hosts. */
#pragma once

#include "policy/hostrule.h"
#include "proxy/stream.h"

struct upstream {
	bool used;
	struct host host;
	unsigned int port;
	char *authorization; /* the value of Proxy-Authorization, or NULL */
	struct strv bypass;  /* no_proxy, as rules */
	struct err fault;    /* if it has a cause, the URL is unusable and nothing gets through */
};

/* From network.upstream, or else from the usual variables in @env for the URL @scheme. */
void upstream_init(struct upstream *upstream, const struct policy *policy, char *const *env,
		   const char *scheme);
void upstream_free(struct upstream *upstream);
bool upstream_serves(const struct upstream *upstream, const struct host *host, unsigned int port);
/* Asks the upstream proxy, connected at @stream, for a tunnel to @target. */
int upstream_tunnel(const struct upstream *upstream, struct stream *stream, const char *target,
		    struct err *err);
