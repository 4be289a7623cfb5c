/*
 * Both directions advance in one loop, because a server may answer before it has read the whole
 * request: with 100 Continue, with a refusal, or with a reply that grows as the request does.
 */
#include "proxy/network/exchange.h"

#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/fd.h"
#include "proxy/limits.h"
#include "proxy/network/tunnel.h"

/* One direction. It reads only while @out is empty, which is the back-pressure. */
struct leg {
	struct stream *from, *to;
	struct http_message *message;
	struct buf out;
	size_t queued; /* of message->body */
	bool head_queued, all_queued;
	bool cut; /* nothing more can be sent */
};

static void leg_free(struct leg *leg)
{
	buf_free(&leg->out);
}
#define auto_leg __attribute__((cleanup(leg_free)))

void exchange_free(struct exchange *exchange)
{
	scrubber_free(&exchange->scrubber);
}

/* Queues a bounded part of the body, so that a partial write never shifts much. */
static void queue_body(struct leg *leg)
{
	struct http_message *message = leg->message;
	size_t len = message->body.len - leg->queued;

	len = len > 4 * STREAM_READ_SIZE ? 4 * STREAM_READ_SIZE : len;
	if (len > 0 && message->chunked)
		buf_addf(&leg->out, "%zx\r\n", len);
	buf_add(&leg->out, buf_str(&message->body) + leg->queued, len);
	if (len > 0 && message->chunked)
		buf_add_str(&leg->out, "\r\n");
	leg->queued += len;
	if (leg->queued < message->body.len)
		return;
	buf_consume(&message->body, leg->queued);
	leg->queued = 0;
	leg->all_queued = message->done;
	if (message->done && message->chunked)
		buf_add_str(&leg->out, "0\r\n\r\n");
}

/* Parses more of the message. Returns 1 if there was more, 0 if not yet, or -1. */
static int receive(struct leg *leg, struct err *err)
{
	enum stream_result result = leg->from->in.len > 0 ? STREAM_MOVED : stream_fill(leg->from);

	switch (result) {
	case STREAM_BLOCKED:
		return 0;
	case STREAM_MOVED:
		return http_feed(leg->message, &leg->from->in, err) < 0 ? -1 : 1;
	case STREAM_ENDED:
		return http_feed_end(leg->message, err) < 0 ? -1 : 1;
	case STREAM_FAILED:
		break;
	}
	return err_errno(err, "the connection broke");
}

static bool is_sent(const struct leg *leg)
{
	return leg->all_queued && leg->out.len == 0;
}

static int step_request(struct leg *leg, struct err *err)
{
	if (leg->cut || is_sent(leg))
		return 0;
	if (leg->out.len > 0) {
		enum stream_result result = stream_drain(leg->to, &leg->out);

		leg->cut = result == STREAM_FAILED;
		return result != STREAM_BLOCKED;
	}
	if (leg->message->body.len == 0 && !leg->message->done)
		return receive(leg, err);
	queue_body(leg);
	return 1;
}

int exchange_adapt_reply(struct exchange *exchange, struct http_message *reply, struct err *err)
{
	const char *coding = http_get(reply, "Content-Encoding");

	if (exchange->carries_secret && coding && (!reply->done || reply->body.len > 0) &&
	    (strcasecmp(coding, "identity") != 0 || http_count(reply, "Content-Encoding") > 1))
		return http_fault(err, 502,
				  "the server compressed its reply although asked not to, so it "
				  "cannot be checked for the credential");
	if (reply->status == 101 && !(reply->websocket && exchange->request->websocket))
		return http_fault(err, 502,
				  "the server switched to a protocol other than WebSocket");
	if (reply->status == 407) {
		http_fault(err, 502, "the upstream proxy refused the login");
		return err_remedy(err, "outside the jail, put USER:PASSWORD@ in https_proxy");
	}
	http_strip_hop(reply);
	scrub_text(&exchange->scrubber, &reply->line);
	for (size_t i = 0; i < reply->header_count; i++) {
		scrub_text(&exchange->scrubber, &reply->headers[i].name);
		scrub_text(&exchange->scrubber, &reply->headers[i].value);
	}
	reply->websocket = reply->status == 101;
	reply->chunked &= !exchange->request->old_version;
	if (reply->status >= 200)
		reply->keep_alive &=
			exchange->request->keep_alive && !exchange->request->old_version;
	return 0;
}

static int queue_reply_head(struct exchange *exchange, struct leg *leg, struct err *err)
{
	struct http_message *reply = leg->message;
	bool interim = reply->status < 200 && reply->status != 101;

	if (exchange_adapt_reply(exchange, reply, err) < 0)
		return -1;
	if (!interim || !exchange->request->old_version)
		http_write_head(&leg->out, reply);
	if (interim)
		http_start_reply(reply, exchange->request->method);
	else
		exchange->silent = leg->head_queued = true;
	return 0;
}

static int step_reply(struct exchange *exchange, struct leg *leg, struct err *err)
{
	struct http_message *reply = leg->message;
	int moved;

	if (leg->out.len > 0) {
		enum stream_result result = stream_drain(leg->to, &leg->out);

		if (result == STREAM_FAILED)
			return err_errno(err, "the client left");
		return result != STREAM_BLOCKED;
	}
	if (reply->body.len == 0) {
		moved = receive(leg, err);
		/* A kept connection timed out just now. Clients retry when they see the same. */
		if (moved < 0 && exchange->reused && !reply->head_done && reply->head_bytes == 0)
			exchange->silent = true;
		if (moved <= 0 || !reply->head_done)
			return moved;
		if (!leg->head_queued && queue_reply_head(exchange, leg, err) < 0)
			return -1;
		if (!leg->head_queued)
			return 1;
		scrub_piece(&exchange->scrubber, &reply->body, reply->done);
	}
	queue_body(leg);
	return 1;
}

/* There is no limit on a slow reply while the client still waits for it. */
static int wait_for_either(struct exchange *exchange, struct leg *up, struct err *err)
{
	struct stream *client = exchange->client;
	bool left = fd_wait(client->fd, POLLRDHUP, 0) != 0;
	int ready;

	if (!left)
		client->wait |= POLLRDHUP;
	/* The server must learn that a request was abandoned, or it works and bills on. */
	if (left && !up->cut && is_sent(up) && !exchange->request->websocket &&
	    client->in.len == 0) {
		stream_shutdown(exchange->server);
		up->cut = true;
	}
	ready = stream_poll(client, exchange->server, left ? HALF_CLOSED_MS : -1);
	if (ready == 0)
		return http_fault(err, 504, "the client has closed, and the server is silent");
	return ready < 0 ? err_errno(err, "cannot wait for the server") : 0;
}

int exchange_run(struct exchange *exchange, struct err *err)
{
	struct stream *client = exchange->client, *server = exchange->server;
	auto_http struct http_message reply = { 0 };
	auto_leg struct leg up = { .from = client, .to = server, .message = exchange->request };
	auto_leg struct leg down = { .from = server, .to = client, .message = &reply };
	void (*on_sent)(void *context) = exchange->on_request_sent;

	http_start_reply(&reply, exchange->request->method);
	http_write_head(&up.out, exchange->request);
	if (exchange->begun)
		buf_consume(&up.out, strcspn(up.out.data, "\n") + 1);
	queue_body(&up);
	while (!is_sent(&down)) {
		int asked, answered;

		if (up.all_queued && on_sent) {
			on_sent(exchange->context);
			on_sent = NULL;
		}
		client->wait = server->wait = 0;
		asked = step_request(&up, err);
		answered = asked < 0 ? -1 : step_reply(exchange, &down, err);
		if (answered < 0 ||
		    (!asked && !answered && wait_for_either(exchange, &up, err) < 0))
			return -1;
	}
	if (reply.websocket)
		tunnel_run(client, server);
	else
		exchange->reusable = reply.keep_alive && is_sent(&up) && !up.cut;
	return 0;
}
