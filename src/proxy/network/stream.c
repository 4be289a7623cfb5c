#include "proxy/network/stream.h"

#include <limits.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "proxy/limits.h"

#define LINGER_MS 1000

void stream_close(struct stream *stream)
{
	SSL_free(stream->tls);
	fd_release(&stream->fd);
	buf_free(&stream->in);
	*stream = STREAM_CLOSED;
}

static enum stream_result socket_fault(struct stream *stream, short events)
{
	if (errno != EAGAIN && errno != EINTR)
		return STREAM_FAILED;
	stream->wait |= events;
	return STREAM_BLOCKED;
}

static enum stream_result tls_fault(struct stream *stream, int result)
{
	switch (SSL_get_error(stream->tls, result)) {
	case SSL_ERROR_WANT_READ:
		if (BIO_method_type(SSL_get_rbio(stream->tls)) == BIO_TYPE_MEM) {
			/* The bytes from before the handshake are used up. */
			SSL_set0_rbio(stream->tls, BIO_new_socket(stream->fd, BIO_NOCLOSE));
			return STREAM_MOVED;
		}
		stream->wait |= POLLIN;
		return STREAM_BLOCKED;
	case SSL_ERROR_WANT_WRITE:
		stream->wait |= POLLOUT;
		return STREAM_BLOCKED;
	case SSL_ERROR_ZERO_RETURN:
		return STREAM_ENDED;
	case SSL_ERROR_SYSCALL:
		return errno == 0 ? STREAM_ENDED : STREAM_FAILED;
	default:
		errno = EPROTO;
		return STREAM_FAILED;
	}
}

/* tls_fault() looks at both. */
static void clear_faults(void)
{
	ERR_clear_error();
	errno = 0;
}

enum stream_result stream_fill(struct stream *stream)
{
	char *space = buf_reserve(&stream->in, STREAM_READ_SIZE);
	ssize_t got;

	if (stream->tls) {
		clear_faults();
		got = SSL_read(stream->tls, space, STREAM_READ_SIZE);
		if (got <= 0)
			return tls_fault(stream, (int)got);
	} else {
		got = recv(stream->fd, space, STREAM_READ_SIZE, 0);
		if (got <= 0)
			return got == 0 ? STREAM_ENDED : socket_fault(stream, POLLIN);
	}
	buf_commit(&stream->in, (size_t)got);
	return STREAM_MOVED;
}

static enum stream_result write_some(struct stream *stream, const char *data, size_t len,
				     size_t *done)
{
	while (*done < len) {
		size_t left = len - *done;
		enum stream_result result;
		ssize_t sent;

		if (stream->tls) {
			clear_faults();
			sent = SSL_write(stream->tls, data + *done,
					 left > INT_MAX ? INT_MAX : (int)left);
		} else {
			sent = send(stream->fd, data + *done, left, MSG_NOSIGNAL);
		}
		if (sent > 0) {
			*done += (size_t)sent;
			continue;
		}
		result = stream->tls ? tls_fault(stream, (int)sent) : socket_fault(stream, POLLOUT);
		if (result != STREAM_ENDED)
			return result;
		errno = EPIPE;
		return STREAM_FAILED;
	}
	return STREAM_MOVED;
}

enum stream_result stream_drain(struct stream *stream, struct buf *out)
{
	size_t done = 0;
	enum stream_result result = write_some(stream, out->data, out->len, &done);

	if (done > 0)
		buf_consume(out, done);
	return result;
}

void stream_shutdown(struct stream *stream)
{
	if (stream->tls)
		SSL_shutdown(stream->tls);
	shutdown(stream->fd, SHUT_WR);
}

int stream_poll(struct stream *a, struct stream *b, int timeout_ms)
{
	/* poll(2) reports a hang-up even when asked for nothing, which would make callers spin. */
	struct pollfd wanted[] = {
		{ .fd = a->wait ? a->fd : -1, .events = a->wait },
		{ .fd = b->wait ? b->fd : -1, .events = b->wait },
	};

	a->wait = b->wait = 0;
	return TEMP_FAILURE_RETRY(poll(wanted, 2, timeout_ms));
}

/* Takes what an operation returned: 1 to try it again, 0 if it moved, or -1. */
static int settle(struct stream *stream, enum stream_result result, long long deadline)
{
	short events = stream->wait;
	long long left;
	int ready;

	stream->wait = 0;
	if (result == STREAM_MOVED)
		return 0;
	if (result == STREAM_ENDED)
		errno = ENODATA;
	if (result != STREAM_BLOCKED)
		return -1;
	left = deadline - clock_ms();
	ready = left > 0 ? fd_wait(stream->fd, events, (int)left) : 0;
	if (ready == 0)
		errno = ETIMEDOUT;
	return ready > 0 ? 1 : -1;
}

int stream_await(struct stream *stream, long long deadline)
{
	size_t had = stream->in.len;

	stream->wait = 0;
	while (stream->in.len == had)
		if (settle(stream, stream_fill(stream), deadline) < 0)
			return -1;
	return 0;
}

int stream_send(struct stream *stream, const void *data, size_t len)
{
	long long deadline = clock_ms() + BUFFERED_BODY_MS;
	size_t done = 0;

	stream->wait = 0;
	while (done < len)
		if (settle(stream, write_some(stream, data, len, &done), deadline) < 0)
			return -1;
	return 0;
}

int stream_start_tls(struct stream *stream, SSL *tls, long long deadline)
{
	BIO *early = BIO_new(BIO_s_mem()), *socket = BIO_new_socket(stream->fd, BIO_NOCLOSE);

	if (!early || !socket ||
	    BIO_write(early, buf_str(&stream->in), (int)stream->in.len) != (int)stream->in.len)
		abort();
	buf_consume(&stream->in, stream->in.len);
	SSL_set_bio(tls, early, socket);
	SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	stream->tls = tls;
	stream->wait = 0;
	for (;;) {
		int result;

		clear_faults();
		result = SSL_do_handshake(tls);
		if (result == 1)
			return 0;
		if (settle(stream, tls_fault(stream, result), deadline) < 0)
			return -1;
	}
}

void stream_linger(struct stream *stream)
{
	long long deadline = clock_ms() + LINGER_MS;

	stream_shutdown(stream);
	while (clock_ms() < deadline && stream_await(stream, deadline) == 0)
		buf_consume(&stream->in, stream->in.len);
}

bool stream_is_idle(struct stream *stream)
{
	return stream->fd >= 0 && stream->in.len == 0 && stream_fill(stream) == STREAM_BLOCKED;
}
