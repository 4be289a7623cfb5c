/*
 * One client, from its first byte: SOCKS5, CONNECT or plain HTTP. This is where the jail's bytes
 * enter the network side. None is trusted, and the monitor decides where a connection may go.
 */
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/limits.h"
#include "proxy/network/ask.h"
#include "proxy/network/exchange.h"
#include "proxy/network/hello.h"
#include "proxy/network/intercept.h"
#include "proxy/network/screen.h"
#include "proxy/network/socks.h"
#include "proxy/network/tunnel.h"
#include "proxy/password.h"

struct session {
	const struct service *service;
	struct stream client, server;
	struct remote remote;
};

/* What to do once a request has been dealt with. */
enum sequel {
	SEQUEL_REFUSE = -1, /* tell the client of the error */
	SEQUEL_CLOSE,
	SEQUEL_NEXT,
};

static int check_hello(struct session *session, bool *is_tls)
{
	long long deadline = clock_ms() + HANDSHAKE_MS;
	const struct buf *in = &session->client.in;
	auto_free char *reason = NULL;
	enum hello_kind kind;
	struct err ignored;
	struct host name;

	do
		kind = hello_parse(in->data, in->len, session->remote.port, &name);
	while (kind == HELLO_INCOMPLETE && stream_await(&session->client, deadline) == 0);
	*is_tls = kind != HELLO_NOT_TLS;
	if (kind == HELLO_NOT_TLS || kind == HELLO_NAMELESS ||
	    (kind == HELLO_NAMED && streq(name.name, session->remote.host.name)))
		return 0;
	reason = kind == HELLO_NAMED ? xasprintf("TLS asked for another server, %s", name.name) :
				       xstrdup("the TLS hello is malformed");
	return ask_record_denial(&session->remote, reason, &ignored);
}

static void run_tunnel(struct session *session)
{
	static const unsigned char access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };
	const struct remote *remote = &session->remote;
	/* Nothing at all passes to or from a limited host but checked requests and their replies.
	 */
	bool spoke = remote->limited ? session->client.in.len > 0 ||
					       stream_await(&session->client,
							    clock_ms() + HANDSHAKE_MS) == 0 :
				       tunnel_await_client(&session->client, &session->server);
	bool is_tls = false;

	if (spoke && check_hello(session, &is_tls) < 0) {
		stream_send(&session->client, access_denied, sizeof(access_denied));
		stream_linger(&session->client);
		return;
	}
	/* A client that has said nothing yet gets no later chance to send an unchecked hello. */
	if (session->client.in.len == 0)
		shutdown(session->server.fd, SHUT_WR);
	if (is_tls &&
	    (remote->limited || service_intercepts(session->service, &remote->host, remote->port)))
		intercept(session->service, &session->remote, &session->client, &session->server);
	else if (remote->limited && spoke)
		intercept_plain(&session->remote, &session->client, &session->server);
	else if (!remote->limited)
		tunnel_run(&session->client, &session->server);
}

static void serve_socks(struct session *session)
{
	struct remote *remote = &session->remote;
	struct err err = { 0 };

	remote->protocol = "socks5";
	if (socks_accept(&session->client, session->service->password_digest, &remote->host,
			 &remote->port, &err) < 0) {
		remote->host = (struct host){ 0 };
		ask_record_fault(remote, &err);
	} else if (ask_connect(remote, &session->server, NULL, NULL, &err) < 0) {
		socks_answer(&session->client, &err);
	} else if (socks_answer(&session->client, NULL) == 0) {
		run_tunnel(session);
	}
}

static int check_login(const struct http_message *request, const char *digest, struct err *err)
{
	const char *value = http_get(request, "Proxy-Authorization"), *colon;
	auto_buf struct buf login = { 0 };

	if (!digest)
		return 0;
	if (value && strncasecmp(value, "Basic ", 6) == 0 &&
	    base64_decode(&login, value + 6, strlen(value + 6)) &&
	    (colon = strchr(buf_str(&login), ':')) &&
	    password_matches(digest, colon + 1, strlen(colon + 1)))
		return 0;
	http_fault(err, 407, "this proxy needs its password");
	return err_remedy(err, "use the proxy URL from the env file that sjail-proxy wrote");
}

/* Reads a request's head, and where it wants to go. For plain HTTP, leaves the path as target. */
static int read_request(struct session *session, struct http_message *request,
			struct remote *remote, struct err *err)
{
	auto_free char *path = NULL;
	struct host host;

	if (http_read_head(request, &session->client, clock_ms() + HANDSHAKE_MS, err) < 0 ||
	    check_login(request, session->service->password_digest, err) < 0)
		return -1;
	if (streq(request->method, "CONNECT")) {
		remote->protocol = "connect";
		if (host_parse_port(&host, &remote->port, buf_str(&request->line), err) < 0) {
			err->status = 400;
			return -1;
		}
		if (remote->port == 0)
			return http_fault(err, 400, "CONNECT needs HOST:PORT");
	} else {
		if (http_parse_url(buf_str(&request->line), &host, &remote->port, &path, err) < 0)
			return -1;
		buf_free(&request->line);
		buf_add_str(&request->line, path);
	}
	remote->host = host;
	return 0;
}

static enum sequel serve_connect(struct session *session, struct err *err)
{
	static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";

	if (ask_connect(&session->remote, &session->server, NULL, NULL, err) < 0)
		return SEQUEL_REFUSE;
	if (stream_send(&session->client, established, strlen(established)) == 0)
		run_tunnel(session);
	return SEQUEL_CLOSE;
}

/* Host is always the one that was checked, or a shared server would serve any other. */
static void address_request(struct http_message *request, const struct remote *remote)
{
	auto_free char *authority = host_format(&remote->host, remote->port);

	if (remote->port == 80)
		*strrchr(authority, ':') = '\0';
	http_strip_hop(request);
	http_set(request, "Host", authority);
}

static int open_plain(struct session *session, struct exchange *exchange, struct err *err)
{
	struct http_message *request = exchange->request;
	struct begun begun = { 0 };

	if (ask_connect(&session->remote, &session->server, request, &begun, err) < 0)
		return -1;
	if (!begun.sent)
		return 0;
	exchange->begun = true;
	http_unset(request, "Host");
	/* An upstream proxy may quote the request, in an error page or as its answer to TRACE. */
	scrub_add(&exchange->scrubber, begun.login);
	if (begun.login[0] && streq(request->method, "TRACE")) {
		http_set(request, "Accept-Encoding", "identity");
		exchange->carries_secret = true;
	}
	free(begun.login);
	return 0;
}

static enum sequel serve_request(struct session *session, struct err *err)
{
	auto_http struct http_message request = { 0 };
	auto_exchange struct exchange exchange = { &session->client, &session->server,
						   .request = &request };
	struct remote remote = { .protocol = "http" };

	http_start_request(&request);
	if (read_request(session, &request, &remote, err) < 0) {
		ask_record_fault(&remote, err);
		return SEQUEL_REFUSE;
	}
	exchange.reused = streq(remote.protocol, "http") && remote.port == session->remote.port &&
			  streq(remote.host.name, session->remote.host.name) &&
			  stream_is_idle(&session->server);
	if (!exchange.reused) {
		stream_close(&session->server);
		session->remote = remote;
		if (streq(remote.protocol, "connect"))
			return serve_connect(session, err);
	}
	address_request(&request, &session->remote);
	if (!exchange.reused && open_plain(session, &exchange, err) < 0)
		return SEQUEL_REFUSE;
	if (screen_request(&session->remote, &request, &session->client, err) < 0)
		return SEQUEL_REFUSE;
	if (exchange_run(&exchange, err) < 0)
		return exchange.silent ? SEQUEL_CLOSE : SEQUEL_REFUSE;
	if (exchange.reusable && exchange.begun)
		stream_close(&session->server);
	if (exchange.reusable)
		return SEQUEL_NEXT;
	stream_linger(&session->client);
	return SEQUEL_CLOSE;
}

static void serve_http(struct session *session)
{
	auto_buf struct buf reply = { 0 };
	struct stream *client = &session->client;
	struct err err = { 0 };
	enum sequel sequel;

	do
		sequel = serve_request(session, &err);
	while (sequel == SEQUEL_NEXT &&
	       (client->in.len > 0 || stream_await(client, clock_ms() + KEEP_ALIVE_MS) == 0));
	if (sequel != SEQUEL_REFUSE)
		return;
	http_write_error(&reply, &err);
	if (stream_send(client, reply.data, reply.len) == 0)
		stream_linger(client);
}

void client_serve(const struct service *service, int fd)
{
	struct session session = { .service = service, .client.fd = fd, .server.fd = -1 };

	if (stream_await(&session.client, clock_ms() + HANDSHAKE_MS) == 0) {
		if (session.client.in.data[0] == SOCKS_VERSION)
			serve_socks(&session);
		else
			serve_http(&session);
	}
	stream_close(&session.client);
	stream_close(&session.server);
}
