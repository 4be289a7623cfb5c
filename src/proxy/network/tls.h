/* TLS on both sides of an intercepted connection. */
#pragma once

#include "policy/hostrule.h"
#include "proxy/network/stream.h"

struct tls {
	EVP_PKEY *leaf_key;
	SSL_CTX *to_client, *to_server;
};

/* Servers are verified against @authorities, a NULL-terminated list. All is PEM. */
int tls_open(struct tls *tls, char *const *authorities, const char *leaf_key, struct err *err);

/* Answers the hello in client->in, with @certificate, which is DER. */
int tls_accept(const struct tls *tls, struct stream *client, const struct buf *certificate,
	       struct err *err);
/* Fails unless the server proves to be @host. */
int tls_connect(const struct tls *tls, struct stream *server, const struct host *host,
		struct err *err);
