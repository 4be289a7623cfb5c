/*
 * HTTP requests and replies. The first byte chooses which, and the size of the pieces. A head that
 * is accepted must, once written afresh, read as the same head and as nothing more.
 */
#include "proxy/network/screen.h"
#include "proxy/network/sigv4.h"
#include "tests/unit/proxy-fixture.h"

static void start(struct http_message *message, bool is_reply)
{
	if (is_reply)
		http_start_reply(message, "GET");
	else
		http_start_request(message);
}

static void use_request(struct http_message *request)
{
	const struct sigv4_key key = { .id = "ID", .token = "token" };
	auto_sigv4_scope struct sigv4_scope scope = { 0 };
	auto_free char *path = NULL;
	unsigned int port;
	struct host host;
	struct err err;

	if (http_parse_url(buf_str(&request->line), &host, &port, &path, &err) == 0 &&
	    path[0] != '/')
		abort();
	if (!screen_objection(request) && streq(request->method, "GET") && request->body.len > 0)
		abort();
	if (screen_lfs_download(request) &&
	    !starts_with(buf_str(&request->body), "{\"operation\":\"download\""))
		abort();
	if (sigv4_parse(http_get(request, "Authorization"), &scope))
		sigv4_sign(request, &scope, &key, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_http struct http_message first = { 0 };
	auto_http struct http_message second = { 0 };
	auto_buf struct buf head = { 0 };
	bool is_reply = size > 0 && data[0] % 2;
	struct err err;

	start(&first, is_reply);
	start(&second, is_reply);
	if (size == 0 || feed_http(&first, data + 1, size - 1, data[0] / 2 + 1, &err) < 0)
		return 0;
	http_strip_hop(&first);
	http_write_head(&head, &first);
	/* What is added in writing can take a head past the limits. */
	if (http_feed(&second, &head, &err) < 0)
		return 0;
	http_strip_hop(&second);
	if (!second.head_done || head.len > 0 || second.body.len > 0 ||
	    second.header_count != first.header_count || second.length != first.length ||
	    second.chunked != first.chunked)
		abort();
	if (!is_reply)
		use_request(&first);
	return 0;
}
