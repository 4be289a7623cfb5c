#include "proxy/password.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/mem.h"
#include "proxy/digest.h"

char *password_digest(const void *password, size_t len)
{
	auto_buf struct buf text = { 0 };

	digest_add_hex(&text, digest_of(password, len));
	return buf_take(&text);
}

bool password_matches(const char *digest, const void *password, size_t len)
{
	auto_free char *given = password_digest(password, len);

	return strlen(given) == strlen(digest) && CRYPTO_memcmp(given, digest, strlen(given)) == 0;
}
