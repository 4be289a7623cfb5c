#include "proxy/digest.h"

#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

void digest_add_hex(struct buf *out, struct digest digest)
{
	for (size_t i = 0; i < sizeof(digest.bytes); i++)
		buf_addf(out, "%02x", digest.bytes[i]);
}

struct digest digest_of(const void *data, size_t len)
{
	struct digest digest;

	if (!SHA256(data, len, digest.bytes))
		abort();
	return digest;
}

struct digest digest_keyed(const void *key, size_t key_len, const char *text)
{
	struct digest digest;

	if (!HMAC(EVP_sha256(), key, (int)key_len, (const unsigned char *)text, strlen(text),
		  digest.bytes, NULL))
		abort();
	return digest;
}
