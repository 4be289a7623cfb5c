/* What the proxy reads from a connection: HTTP, SOCKS and the TLS hello. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proxy/network/hello.h"
#include "proxy/network/socks.h"
#include "proxy/password.h"
#include "tests/unit/proxy-fixture.h"

#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define BYTES(text) text, sizeof(text) - 1

static void requests_are_written_afresh(void **state)
{
	static const char text[] = POST "Connection: X-Hop, Host\r\nX-Hop: 1\r\nHost:  a \r\nE:\r\n"
					"Proxy-Authorization: x\r\n" CHUNKED
					"\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nLate: 1\r\n\r\nNEXT";

	(void)state;
	for (size_t step = 1; step < sizeof(text); step++) {
		auto_http struct http_message request = { 0 };
		auto_buf struct buf out = { 0 };
		struct err err;

		http_start_request(&request);
		assert_int_equal(feed_http(&request, BYTES(text), step, &err),
				 strlen(text) - strlen("NEXT"));
		http_strip_hop(&request);
		http_write_head(&out, &request);
		assert_string_equal(out.data, POST "Host: a\r\nE: \r\n" CHUNKED "\r\n");
		assert_string_equal(request.body.data, "abc");
	}
}

static void ambiguous_requests_are_refused(void **state)
{
	static const char *const texts[] = {
		POST "Content-Length: 5\r\n" CHUNKED "\r\n0\r\n\r\n",
		POST "Content-Length: 0\r\nContent-Length: 0\r\n\r\n",
		POST "Content-Length: +1\r\n\r\na",
		POST "Content-Length: 99999999999999999999\r\n\r\n",
		POST "Content-Length : 1\r\n\r\na",
		POST "Content-Length: 2\r\n\r\na",
		POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
		POST CHUNKED "\r\n-1\r\n\r\n",
		POST "Host: a\r\nHost: b\r\n\r\n",
		POST "A: b\rc\r\n\r\n",
		"GET /\r\n\r\n",
		"GET / HTTP/2.0\r\n\r\n",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		auto_http struct http_message request = { 0 };
		struct err err = { 0 };

		http_start_request(&request);
		if (feed_http(&request, texts[i], strlen(texts[i]), SIZE_MAX, &err) >= 0)
			fail_msg("accepted: %s", texts[i]);
		assert_int_equal(err.status, 400);
	}
}

static void a_reply_ends_where_its_request_says(void **state)
{
	static const char sized[] = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n";
	auto_http struct http_message reply = { 0 };
	struct err err;

	(void)state;
	http_start_reply(&reply, "HEAD");
	assert_int_equal(feed_http(&reply, BYTES(sized), 1, &err), strlen(sized));
	http_start_reply(&reply, "GET");
	assert_int_equal(feed_http(&reply, BYTES(sized), 1, &err), -1);
	assert_int_equal(err.status, 502);
	http_start_reply(&reply, "GET");
	assert_true(feed_http(&reply, BYTES("HTTP/1.1 200 OK\r\n\r\nabc"), 1, &err) > 0);
	assert_string_equal(reply.body.data, "abc");
	assert_false(reply.keep_alive);
}

static void a_body_past_its_limit_is_refused_unread(void **state)
{
	auto_stream struct stream client = STREAM_CLOSED;
	auto_fd int peer = play_client(
		&client, BYTES(POST "Expect: 100-continue\r\nContent-Length: 11\r\n\r\n"));
	auto_http struct http_message request = { 0 };
	struct err err;
	char answer;

	(void)state;
	http_start_request(&request);
	assert_int_equal(http_read_head(&request, &client, 0, &err), 0);
	assert_int_equal(http_read_body(&request, &client, 10, &err), -1);
	assert_int_equal(err.status, 413);
	assert_int_equal(read(peer, &answer, 1), -1);
}

static void urls_name_one_host(void **state)
{
	auto_free char *path = NULL;
	unsigned int port;
	struct host host;
	struct err err;

	(void)state;
	assert_int_equal(http_parse_url("http://a.org@b.org/", &host, &port, &path, &err), -1);
	assert_int_equal(http_parse_url("http://a.org\\.b.org/", &host, &port, &path, &err), -1);
	assert_int_equal(http_parse_url("https://a.org/", &host, &port, &path, &err), -1);
	assert_int_equal(http_parse_url("HTTP://[::1]:81?q#@b", &host, &port, &path, &err), 0);
	assert_string_equal(host.name, "::1");
	assert_int_equal(port, 81);
	assert_string_equal(path, "/?q");
}

static void socks_only_connects(void **state)
{
	static const struct {
		const char *token, *data;
		size_t len;
		const char *gives;
	} examples[] = {
		{ NULL, BYTES("\5\1\0\5\1\0\3\5A.org\1\273"), "a.org:443" },
		{ NULL, BYTES("\5\1\0\5\1\0\1\13\0\0\1\0P"), "11.0.0.1:80" },
		{ NULL, BYTES("\5\1\0\5\1\0\4\0\0\0\0\0\0\0\0\0\0\377\377\13\0\0\1\0P"),
		  "11.0.0.1:80" },
		{ "pw", BYTES("\5\2\0\2\1\1u\2pw\5\1\0\3\1a\0P"), "a:80" },
		{ "pw", BYTES("\5\2\0\2\1\1u\1p\5\1\0\3\1a\0P"), "the SOCKS password is wrong" },
		{ "pw", BYTES("\5\1\0\5\1\0\3\1a\0P"), "the SOCKS client offers no" },
		{ NULL, BYTES("\5\1\0\5\2\0\3\1a\0P"), "SOCKS can only connect" },
		{ NULL, BYTES("\5\1\0\5\3\0\3\1a\0P"), "SOCKS can only connect" },
		{ NULL, BYTES("\5\1\0\5\1\0\3\3a\0b\0P"), "a host name must have" },
		{ NULL, BYTES("\5\1\0\5\1\0\3\11a"), "the SOCKS request is malformed" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
		auto_stream struct stream client = STREAM_CLOSED;
		auto_fd int peer = play_client(&client, examples[i].data, examples[i].len);
		const char *token = examples[i].token;
		auto_free char *digest = token ? password_digest(token, strlen(token)) : NULL;
		auto_free char *got = NULL;
		unsigned int port;
		struct host host;
		struct err err;

		got = socks_accept(&client, digest, &host, &port, &err) < 0 ?
			      xstrdup(err.cause) :
			      host_format(&host, port);
		if (!starts_with(got, examples[i].gives))
			fail_msg("example %zu gives %s", i, got);
		assert_int_equal(read(peer, got, 1), 1);
		assert_int_equal(got[0], SOCKS_VERSION);
	}
}

/* OpenSSL's own hello, for @name if that is not NULL. */
static void make_hello(struct buf *out, const char *name)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *session = SSL_new(context);
	char *data;
	long len;

	SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_tlsext_host_name(session, name);
	SSL_connect(session);
	len = BIO_get_mem_data(SSL_get_wbio(session), &data);
	buf_add(out, data, (size_t)len);
	SSL_free(session);
	SSL_CTX_free(context);
}

static void the_server_name_is_found_however_the_hello_is_cut(void **state)
{
	auto_buf struct buf hello = { 0 };
	auto_buf struct buf split = { 0 };
	struct host name;

	(void)state;
	make_hello(&hello, "A.example.org");
	for (size_t len = 0; len < hello.len; len++)
		assert_int_equal(hello_parse(hello.data, len, 443, &name), HELLO_INCOMPLETE);
	assert_int_equal(hello_parse(hello.data, hello.len, 443, &name), HELLO_NAMED);
	for (size_t i = 5; i < hello.len; i++) {
		buf_add(&split, BYTES("\26\3\1\0\1"));
		buf_add_char(&split, hello.data[i]);
	}
	assert_int_equal(hello_parse(split.data, split.len, 443, &name), HELLO_NAMED);
	assert_string_equal(name.name, "a.example.org");
}

static void other_hellos_are_told_apart(void **state)
{
	auto_buf struct buf nameless = { 0 };
	auto_buf struct buf odd = { 0 };
	struct host name;

	(void)state;
	make_hello(&nameless, NULL);
	assert_int_equal(hello_parse(nameless.data, nameless.len, 443, &name), HELLO_NAMELESS);
	make_hello(&odd, "a.org/b");
	assert_int_equal(hello_parse(odd.data, odd.len, 443, &name), HELLO_MALFORMED);
	assert_int_equal(hello_parse(BYTES("SSH-2.0"), 443, &name), HELLO_NOT_TLS);
	assert_int_equal(hello_parse(BYTES("\25\3\1\0\2\1\0"), 443, &name), HELLO_MALFORMED);
	assert_int_equal(hello_parse(BYTES("\26\0\0\0\1\2"), 443, &name), HELLO_MALFORMED);
	assert_int_equal(hello_parse(BYTES("\26\0\0\0\1\2"), 5432, &name), HELLO_NOT_TLS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_are_written_afresh),
		cmocka_unit_test(ambiguous_requests_are_refused),
		cmocka_unit_test(a_reply_ends_where_its_request_says),
		cmocka_unit_test(a_body_past_its_limit_is_refused_unread),
		cmocka_unit_test(urls_name_one_host),
		cmocka_unit_test(socks_only_connects),
		cmocka_unit_test(the_server_name_is_found_however_the_hello_is_cut),
		cmocka_unit_test(other_hellos_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
