#include "fence/pump.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/mem.h"

#define CHUNK_BYTES 65536

/* One direction of a connection. */
struct flow {
	int from, to;
	size_t start, end;
	bool ended;
	pump_screen *screen;
	void *context;
	unsigned char data[CHUNK_BYTES];
};

/* False on an error. */
static bool advance(struct flow *flow)
{
	ssize_t done;

	if (flow->ended)
		return true;
	if (flow->start == flow->end) {
		done = recv(flow->from, flow->data, sizeof(flow->data), MSG_DONTWAIT);
		if (done < 0)
			return errno == EAGAIN;
		flow->start = 0;
		flow->end = (size_t)done;
		flow->ended = done == 0;
		if (flow->ended)
			return shutdown(flow->to, SHUT_WR) == 0;
		if (flow->screen && !flow->screen(flow->context, flow->data, flow->end))
			return false;
	}
	done = send(flow->to, flow->data + flow->start, flow->end - flow->start,
		    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (done > 0)
		flow->start += (size_t)done;
	return done >= 0 || errno == EAGAIN;
}

static struct pollfd awaited(const struct flow *flow)
{
	if (flow->start < flow->end)
		return (struct pollfd){ flow->to, POLLOUT, 0 };
	return (struct pollfd){ flow->ended ? -1 : flow->from, POLLIN, 0 };
}

bool pump(int near, int far, pump_screen *screen, void *context)
{
	auto_free struct flow *flows = xcalloc(2, sizeof(*flows));

	flows[0].from = flows[1].to = near;
	flows[0].to = flows[1].from = far;
	flows[0].screen = screen;
	flows[0].context = context;
	setsockopt(near, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(far, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while (!flows[0].ended || !flows[1].ended) {
		struct pollfd waits[] = { awaited(&flows[0]), awaited(&flows[1]) };

		if ((poll(waits, 2, -1) < 0 && errno != EINTR) || !advance(&flows[0]) ||
		    !advance(&flows[1]))
			return false;
	}
	return true;
}
