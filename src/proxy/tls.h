/* The jail's certificate authority, and TLS on both sides of an intercepted connection. */
#pragma once

#include "policy/hostrule.h"
#include "proxy/stream.h"

struct tls {
	EVP_PKEY *ca_key, *leaf_key;
	X509 *ca;
	SSL_CTX *to_client, *to_server;
};

/* Appends the key and the certificate of a new authority, as PEM. */
int tls_make_authority(struct buf *key, struct buf *certificate, struct err *err);
/* Servers are verified against the system's authorities, and those in @ca_file if there is one. */
int tls_open(struct tls *tls, const char *key, const char *certificate, const char *ca_file,
	     struct err *err);

/* Answers the hello in client->in, as @host. */
int tls_accept(const struct tls *tls, struct stream *client, const struct host *host,
	       struct err *err);
/* Fails unless the server proves to be @host. */
int tls_connect(const struct tls *tls, struct stream *server, const struct host *host,
		struct err *err);
