/* Feeds bytes to the proxy's parsers, for the unit tests and the fuzzers. */
#pragma once

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/network/http.h"

/* Parses a message that arrives @step bytes at a time. Returns how many it took, or -1. */
static inline ssize_t feed_http(struct http_message *message, const void *data, size_t len,
				size_t step, struct err *err)
{
	auto_buf struct buf in = { 0 };
	size_t at = 0;

	while (at < len && !message->done) {
		size_t piece = len - at < step ? len - at : step;

		buf_add(&in, (const char *)data + at, piece);
		at += piece;
		if (http_feed(message, &in, err) < 0)
			return -1;
	}
	return http_feed_end(message, err) < 0 ? -1 : (ssize_t)(at - in.len);
}

/* Makes @stream a client that has said @data and no more. Returns the end that gets the answers. */
static inline int play_client(struct stream *stream, const void *data, size_t len)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0 ||
	    shutdown(ends[1], SHUT_WR) < 0)
		abort();
	stream->fd = ends[0];
	buf_add(&stream->in, data, len);
	return ends[1];
}
