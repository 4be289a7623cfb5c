/* A SOCKS client, and the TLS hello that follows. The first byte says if a password is needed. */
#include "proxy/network/socks.h"
#include "proxy/network/hello.h"
#include "proxy/password.h"
#include "tests/unit/proxy-fixture.h"

static void require_canonical(const struct host *host)
{
	struct host again;
	struct err err;

	if (host_parse(&again, host->name, strlen(host->name), &err) < 0 ||
	    !streq(again.name, host->name))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_stream struct stream client = STREAM_CLOSED;
	auto_free char *digest = password_digest("pw", 2);
	auto_fd int peer = -1;
	unsigned int port;
	struct host host;
	struct err err;

	if (size == 0)
		return 0;
	peer = play_client(&client, data + 1, size - 1);
	if (socks_accept(&client, data[0] % 2 ? digest : NULL, &host, &port, &err) < 0)
		return 0;
	require_canonical(&host);
	if (hello_parse(client.in.data, client.in.len, port, &host) == HELLO_NAMED)
		require_canonical(&host);
	return 0;
}
