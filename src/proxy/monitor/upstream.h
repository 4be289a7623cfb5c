/* A site's own HTTP proxy, through which sjail-proxy reaches other hosts. */
#pragma once

#include "policy/hostrule.h"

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

/*
 * A bare connection to the upstream proxy leads to any host, so the network side gets one only
 * after one of these two has said where it goes.
 */
int upstream_tunnel(const struct upstream *upstream, int fd, const char *target, struct err *err);
/* Sends the first line of a plain request, and headers that make it the connection's last. */
int upstream_begin_request(const struct upstream *upstream, int fd, const char *authority,
			   const char *method, const char *path, struct err *err);
