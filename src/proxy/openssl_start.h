#pragma once

#include <openssl/crypto.h>
#include <stdlib.h>

/*
 * Call it before any other use of OpenSSL. One that is not the system's, such as conda's, has its
 * configuration, which can name code to load, where a jail may come to write. So that is never
 * read.
 */
static inline void openssl_start(void)
{
#ifdef CA_BUNDLE
	if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL))
		abort();
#endif
}
