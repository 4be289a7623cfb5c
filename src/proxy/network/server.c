/*
 * The threads. Each takes a connection itself and serves it, so nothing is handed over, and a few
 * stay behind for later connections, so most start no thread.
 */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/fd.h"
#include "base/wire.h"
#include "proxy/network/ask.h"
#include "proxy/network/http.h"
#include "proxy/network/service.h"
#include "proxy/protocol.h"
#include "proxy/thread.h"

#define IDLE_THREADS_MAX 32
#define BACK_OFF_MS 100

static struct {
	const struct service *service;
	int listener;
	bool passed; /* connections come as descriptors in frames */
	pthread_mutex_t receiving;
	atomic_int idle, busy;
} server = { .receiving = PTHREAD_MUTEX_INITIALIZER };

/* With the fence gone, no connection will ever come, and the monitor ends this process. */
static int receive_passed(void)
{
	auto_frame struct frame frame = { 0 };
	struct err err;
	int fd;

	pthread_mutex_lock(&server.receiving);
	if (wire_receive(server.listener, &frame, -1, &err) <= 0) {
		shutdown(NETWORK_FD_CONTROL, SHUT_WR);
		for (;;)
			poll(NULL, 0, -1);
	}
	pthread_mutex_unlock(&server.receiving);
	fd = frame.fd_count > 0 ? take_fd(&frame.fds[0]) : -1;
	if (fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		fd_release(&fd);
	return fd;
}

static int receive_accepted(void)
{
	int fd = accept4(server.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && errno == EAGAIN)
		fd_wait(server.listener, POLLIN, -1);
	else if (fd < 0 && errno != EINTR && errno != ECONNABORTED)
		poll(NULL, 0, BACK_OFF_MS);
	return fd;
}

static int next_connection(void)
{
	const int on = 1;
	int fd;

	do
		fd = server.passed ? receive_passed() : receive_accepted();
	while (fd < 0);
	(void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

static void turn_away(int fd, struct err *err)
{
	auto_buf struct buf reply = { 0 };

	err->status = 503;
	err_remedy(err, "close some connections, and try again; check `ulimit -u` too");
	http_write_error(&reply, err);
	(void)send(fd, reply.data, reply.len, MSG_NOSIGNAL);
	close(fd);
	ask_record_fault(&(struct remote){ 0 }, err);
}

static void *work(void *unused);

static int start_thread(struct err *err)
{
	atomic_fetch_add(&server.idle, 1);
	if (thread_start(work, NULL, err) == 0)
		return 0;
	atomic_fetch_sub(&server.idle, 1);
	return -1;
}

/* One thread is always left to take connections, if only to refuse them. */
static void *work(void *unused)
{
	for (;;) {
		int fd = next_connection();
		bool last = atomic_fetch_sub(&server.idle, 1) == 1;
		struct err err;

		if (atomic_fetch_add(&server.busy, 1) >= server.service->connections) {
			err_set(&err, "the proxy is at its limit of %d connections",
				server.service->connections);
			turn_away(fd, &err);
		} else if (last && start_thread(&err) < 0) {
			turn_away(fd, &err);
		} else {
			client_serve(server.service, fd);
		}
		atomic_fetch_sub(&server.busy, 1);
		if (atomic_fetch_add(&server.idle, 1) < IDLE_THREADS_MAX)
			continue;
		if (atomic_fetch_sub(&server.idle, 1) > 1)
			return unused;
		atomic_fetch_add(&server.idle, 1);
	}
}

int server_start(const struct service *service, int listener, bool passed, struct err *err)
{
	server.service = service;
	server.listener = listener;
	server.passed = passed;
	return start_thread(err);
}
