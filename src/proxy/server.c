/*
 * The threads. Each takes a connection itself and serves it, so nothing is handed over, and a few
 * stay behind for later connections, so most start no thread.
 */
#include <fcntl.h>
#include <malloc.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/fd.h"
#include "base/wire.h"
#include "proxy/http.h"
#include "proxy/limits.h"
#include "proxy/route.h"

#define IDLE_THREADS_MAX 32
#define STACK_BYTES (512 << 10)
#define SPARE_FDS 128 /* for pipes, the resolver, the audit log and credential files */
#define BACK_OFF_MS 100

static struct {
	const struct proxy *proxy;
	int listener;
	bool passed; /* connections come as descriptors in frames */
	pthread_mutex_t receiving;
	int limit;
	atomic_int idle, busy;
} server = { .receiving = PTHREAD_MUTEX_INITIALIZER };

/* With the fence gone, no connection will ever come. */
static int receive_passed(void)
{
	auto_frame struct frame frame = { 0 };
	struct err err;
	int fd;

	pthread_mutex_lock(&server.receiving);
	if (wire_receive(server.listener, &frame, -1, &err) <= 0) {
		kill(getpid(), SIGTERM);
		pause();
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
	err_remedy(err, "close some connections, and try again");
	http_write_error(&reply, err);
	(void)send(fd, reply.data, reply.len, MSG_NOSIGNAL);
	close(fd);
	route_record_fault(server.proxy, &(struct route){ 0 }, err);
}

static void *work(void *unused);

static int start_thread(struct err *err)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int fault;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	atomic_fetch_add(&server.idle, 1);
	fault = pthread_create(&thread, &attributes, work, NULL);
	pthread_attr_destroy(&attributes);
	if (fault == 0)
		return 0;
	atomic_fetch_sub(&server.idle, 1);
	errno = fault;
	return err_errno(err, "the proxy cannot start a thread");
}

/* One thread is always left to take connections, if only to refuse them. */
static void *work(void *unused)
{
	for (;;) {
		int fd = next_connection();
		bool last = atomic_fetch_sub(&server.idle, 1) == 1;
		struct err err;

		if (atomic_fetch_add(&server.busy, 1) >= server.limit) {
			err_set(&err, "the proxy is at its limit of %d connections", server.limit);
			turn_away(fd, &err);
		} else if (last && start_thread(&err) < 0) {
			turn_away(fd, &err);
		} else {
			proxy_serve_client(server.proxy, fd);
		}
		atomic_fetch_sub(&server.busy, 1);
		if (atomic_fetch_add(&server.idle, 1) < IDLE_THREADS_MAX)
			continue;
		if (atomic_fetch_sub(&server.idle, 1) > 1)
			return unused;
		atomic_fetch_add(&server.idle, 1);
	}
}

/* Each connection needs two descriptors. */
static int connection_limit(void)
{
	const rlim_t wanted = 2 * CONNECTIONS_MAX + SPARE_FDS;
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return CONNECTIONS_MAX;
	if (files.rlim_cur < 2 * wanted) {
		files.rlim_cur = files.rlim_max < 2 * wanted ? files.rlim_max : 2 * wanted;
		(void)setrlimit(RLIMIT_NOFILE, &files);
	}
	if (files.rlim_cur >= wanted)
		return CONNECTIONS_MAX;
	return (int)(files.rlim_cur > 2 * SPARE_FDS ? (files.rlim_cur - SPARE_FDS) / 2 :
						      files.rlim_cur / 4);
}

/* Before any thread starts, so that all inherit the mask. */
static int catch_signals(void)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGHUP);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	return sigprocmask(SIG_BLOCK, &ending, NULL) < 0 ? -1 : signalfd(-1, &ending, SFD_CLOEXEC);
}

int proxy_serve(const struct proxy *proxy, int listener, int stop, struct err *err)
{
	auto_fd int signals = catch_signals();
	struct pollfd ends[] = { { stop, POLLIN, 0 }, { signals, POLLIN, 0 } };
	socklen_t len = sizeof(int);
	int listening = 0;

	if (signals < 0)
		return err_errno(err, "cannot catch signals");
	if (getsockopt(listener, SOL_SOCKET, SO_ACCEPTCONN, &listening, &len) < 0)
		return err_errno(err, "descriptor %d is not the proxy's socket", listener);
	/* Login nodes often limit address space, and each arena would reserve 64 MiB of it. */
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	server.proxy = proxy;
	server.listener = listener;
	server.passed = !listening;
	server.limit = connection_limit();
	if (start_thread(err) < 0)
		return -1;
	if (TEMP_FAILURE_RETRY(poll(ends, 2, -1)) < 0)
		return err_errno(err, "cannot wait for the end");
	return 0;
}
