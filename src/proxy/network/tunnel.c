/*
 * A flow starts by copying, which needs no set-up. One that proves to be busy moves on to splice(2)
 * through a pipe, and gives the pipe back when it falls silent.
 */
#include "proxy/network/tunnel.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "proxy/limits.h"

#define PIPE_BYTES (1 << 20)
#define BUSY_READ_BYTES 16384
#define PIPE_IDLE_MS 1000
#define STEPS_PER_TURN 8

struct flow {
	struct stream *from, *to;
	int pipe[2];
	size_t piped;
	bool ended;
};

static atomic_int pipes_in_use;

static void take_pipe(struct flow *flow)
{
	if (flow->from->tls || flow->to->tls)
		return;
	if (atomic_fetch_add(&pipes_in_use, 1) < TUNNEL_PIPES_MAX &&
	    pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) == 0)
		(void)fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
	else
		atomic_fetch_sub(&pipes_in_use, 1);
}

static void return_pipe(struct flow *flow)
{
	if (flow->pipe[0] < 0)
		return;
	fd_release(&flow->pipe[0]);
	fd_release(&flow->pipe[1]);
	atomic_fetch_sub(&pipes_in_use, 1);
}

static enum stream_result splice_some(struct flow *flow, bool inward)
{
	struct stream *stream = inward ? flow->from : flow->to;
	ssize_t moved = splice(
		inward ? stream->fd : flow->pipe[0], NULL, inward ? flow->pipe[1] : stream->fd,
		NULL, inward ? PIPE_BYTES : flow->piped, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);

	if (moved > 0) {
		flow->piped = inward ? (size_t)moved : flow->piped - (size_t)moved;
		return STREAM_MOVED;
	}
	if (moved == 0)
		return STREAM_ENDED;
	if (errno != EAGAIN && errno != EINTR)
		return STREAM_FAILED;
	stream->wait |= inward ? POLLIN : POLLOUT;
	/* splice stops short of urgent data, and would find the socket ready for ever. */
	if (inward && sockatmark(stream->fd) == 1) {
		return_pipe(flow);
		return STREAM_MOVED;
	}
	return STREAM_BLOCKED;
}

/* Writes what the flow holds, or else reads. Returns whether anything changed. */
static bool step(struct flow *flow)
{
	enum stream_result result;

	if (flow->ended)
		return false;
	if (flow->from->in.len > 0) {
		result = stream_drain(flow->to, &flow->from->in);
	} else if (flow->pipe[0] >= 0) {
		result = splice_some(flow, flow->piped == 0);
	} else {
		result = stream_fill(flow->from);
		if (flow->from->in.len >= BUSY_READ_BYTES)
			take_pipe(flow);
	}
	/* The other direction goes on: it may still hold the peer's last words. */
	if (result == STREAM_ENDED || result == STREAM_FAILED) {
		flow->ended = true;
		return_pipe(flow);
		stream_shutdown(flow->to);
	}
	return result != STREAM_BLOCKED;
}

/* Returns true if the flow could go on, but has had its turn. */
static bool take_turn(struct flow *flow)
{
	for (int i = 0; i < STEPS_PER_TURN; i++)
		if (!step(flow))
			return false;
	return true;
}

bool tunnel_await_client(struct stream *client, struct stream *server)
{
	while (client->in.len == 0) {
		enum stream_result up = stream_fill(client), down;

		if (up != STREAM_BLOCKED)
			return up == STREAM_MOVED;
		down = server->in.len > 0 ? stream_drain(client, &server->in) : stream_fill(server);
		if (down == STREAM_ENDED || down == STREAM_FAILED)
			return false;
		if (down == STREAM_BLOCKED && stream_poll(client, server, -1) < 0)
			return false;
	}
	return true;
}

static bool holds_idle_pipe(const struct flow *flow)
{
	return flow->pipe[0] >= 0 && flow->piped == 0;
}

/* Returns false once the tunnel is to be given up. */
static bool wait_for_either(struct flow *up, struct flow *down)
{
	bool lend = holds_idle_pipe(up) || holds_idle_pipe(down);
	int silence_ms = up->ended || down->ended ? HALF_CLOSED_MS : -1;
	int ready = stream_poll(up->from, up->to, lend ? PIPE_IDLE_MS : silence_ms);

	if (ready != 0 || !lend)
		return ready > 0;
	if (holds_idle_pipe(up))
		return_pipe(up);
	if (holds_idle_pipe(down))
		return_pipe(down);
	return true;
}

void tunnel_run(struct stream *client, struct stream *server)
{
	struct flow up = { .from = client, .to = server, .pipe = { -1, -1 } };
	struct flow down = { .from = server, .to = client, .pipe = { -1, -1 } };

	for (;;) {
		bool busy;

		client->wait = server->wait = 0;
		busy = take_turn(&up);
		busy |= take_turn(&down);
		if ((up.ended && down.ended) || (!busy && !wait_for_either(&up, &down)))
			break;
	}
	return_pipe(&up);
	return_pipe(&down);
}
