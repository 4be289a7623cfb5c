/* SHA-256, with and without a key. */
#pragma once

#include <openssl/sha.h>

#include "base/buf.h"

struct digest {
	unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct digest digest_of(const void *data, size_t len);
struct digest digest_keyed(const void *key, size_t key_len, const char *text);
void digest_add_hex(struct buf *out, struct digest digest);
