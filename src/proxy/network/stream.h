/*
 * A non-blocking socket, with or without TLS. An operation that cannot go on yet returns
 * STREAM_BLOCKED and notes in @wait what to poll for. Deadlines are in clock_ms() time.
 */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "base/buf.h"

#define STREAM_READ_SIZE 65000

enum stream_result {
	STREAM_FAILED = -1, /* errno is set */
	STREAM_BLOCKED,
	STREAM_MOVED,
	STREAM_ENDED,
};

struct stream {
	int fd;
	SSL *tls;
	struct buf in; /* received, and not yet used */
	short wait;
};

#define STREAM_CLOSED ((struct stream){ .fd = -1 })

void stream_close(struct stream *stream);
#define auto_stream __attribute__((cleanup(stream_close)))

/* Appends one read to stream->in. */
enum stream_result stream_fill(struct stream *stream);
/* Writes some of @out, and drops that from it. */
enum stream_result stream_drain(struct stream *stream, struct buf *out);
/* Says that no more will be written. */
void stream_shutdown(struct stream *stream);
/* Waits for what the two streams noted, and clears the notes. Returns as poll(2) does. */
int stream_poll(struct stream *a, struct stream *b, int timeout_ms);

/* These wait, and return -1 with errno set: ETIMEDOUT, or ENODATA at the end of the stream. */
int stream_await(struct stream *stream, long long deadline);
int stream_send(struct stream *stream, const void *data, size_t len);
/* Shakes hands as @tls is set up to, and owns it. Whatever stream->in holds is read first. */
int stream_start_tls(struct stream *stream, SSL *tls, long long deadline);

/* Reads on for a moment: closing with data unread could destroy the reply before it is seen. */
void stream_linger(struct stream *stream);
/* Is the connection still open, with nothing to read? */
bool stream_is_idle(struct stream *stream);
