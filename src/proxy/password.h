/* The password of a proxy that stands alone. The network side holds only its digest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The caller frees it. */
char *password_digest(const void *password, size_t len);
bool password_matches(const char *digest, const void *password, size_t len);
