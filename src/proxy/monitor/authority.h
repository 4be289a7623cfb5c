/* The jail's certificate authority. Its key never leaves the monitor. */
#pragma once

#include <openssl/x509.h>

#include "base/buf.h"
#include "policy/hostrule.h"

struct authority {
	EVP_PKEY *key;
	X509 *certificate;
	EVP_PKEY *leaf_key; /* made here, so that the monitor need parse none */
};

/* Appends the key and the certificate of a new authority, as PEM. */
int authority_make(struct buf *key, struct buf *certificate, struct err *err);
int authority_open(struct authority *authority, const char *key, const char *certificate,
		   struct err *err);
int authority_leaf_key(const struct authority *authority, struct buf *pem, struct err *err);
/* Appends a certificate for the leaf key that names only @host. */
int authority_certify(const struct authority *authority, const struct host *host, struct buf *der,
		      struct err *err);
