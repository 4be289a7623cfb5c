#include "proxy/monitor/receipt.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"

#define KEY_BYTES 32

static char *key;

static void make_key(void)
{
	key = text_random_hex(KEY_BYTES);
}

int receipt_make(const struct route *route, int server, struct digest *receipt, struct err *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	auto_free char *text = NULL;
	socklen_t len = sizeof(uint64_t);
	struct stat status;
	uint64_t cookie;

	/* Inode numbers wrap, and old kernels count cookies for each network namespace. */
	if (getsockopt(server, SOL_SOCKET, SO_COOKIE, &cookie, &len) < 0 ||
	    fstat(server, &status) < 0)
		return err_errno(err, "cannot identify the connection");
	pthread_once(&once, make_key);
	text = xasprintf("%" PRIu64 " %ju %s %u %s", cookie, (uintmax_t)status.st_ino,
			 route->protocol, route->port, route->host.name);
	*receipt = digest_keyed(key, strlen(key), text);
	return 0;
}

bool receipt_is_for(const struct route *route, int server, const struct buf *receipt)
{
	struct digest expected;
	struct err ignored;

	return receipt->len == sizeof(expected) &&
	       receipt_make(route, server, &expected, &ignored) == 0 &&
	       CRYPTO_memcmp(receipt->data, &expected, sizeof(expected)) == 0;
}
