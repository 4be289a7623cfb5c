#include "proxy/monitor/dial.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>

#include "base/fd.h"
#include "base/mem.h"
#include "proxy/limits.h"

#define HEAD_START_MS 250 /* that an address gets before the next is tried too */
#define OWN_ADDRESSES_MS 5000
#define PROBE_AFTER_SECONDS 120

int dial_resolve(struct addresses *found, const struct host *host, struct err *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list = NULL;
	unsigned int port;
	int fault;

	*found = (struct addresses){ .v = { host->address }, .n = host->is_address };
	if (host->is_address)
		return 0;
	fault = getaddrinfo(host->name, NULL, &hints, &list);
	if (fault != 0)
		return err_set(err, "its name does not resolve: %s", gai_strerror(fault));
	for (struct addrinfo *item = list; item && found->n < ADDRESSES_MAX; item = item->ai_next)
		found->n += address_from_socket(&found->v[found->n], &port, item->ai_addr);
	freeaddrinfo(list);
	return found->n > 0 ? 0 : err_set(err, "its name has no address");
}

static int start_connecting(const struct address *address, unsigned int port)
{
	auto_fd int fd = socket(address->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int on = 1, idle = PROBE_AFTER_SECONDS;
	struct sockaddr_storage peer;
	socklen_t len = address_to_socket(address, port, &peer);

	if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, len) < 0 && errno != EINPROGRESS))
		return -1;
	(void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	(void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
	(void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	return take_fd(&fd);
}

struct race {
	struct pollfd attempts[ADDRESSES_MAX];
	size_t started, running;
	int fault;
};

/* Returns a socket that has connected, or -1. */
static int judge(struct race *race, size_t *index)
{
	for (size_t i = 0; i < race->started; i++) {
		struct pollfd *attempt = &race->attempts[i];
		socklen_t len = sizeof(race->fault);

		if (attempt->fd < 0 || !attempt->revents)
			continue;
		*index = i;
		if (attempt->revents == POLLOUT)
			return take_fd(&attempt->fd);
		if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &race->fault, &len) < 0 ||
		    race->fault == 0)
			race->fault = ECONNRESET;
		fd_release(&attempt->fd);
		race->running--;
	}
	return -1;
}

int dial_any(const struct addresses *addresses, unsigned int port, size_t *index)
{
	long long deadline = clock_ms() + CONNECT_MS;
	struct race race = { .fault = EHOSTUNREACH };
	int winner = -1;

	while (winner < 0 && (race.running > 0 || race.started < addresses->n)) {
		long long left = deadline - clock_ms();

		if (left <= 0) {
			race.fault = ETIMEDOUT;
			break;
		}
		if (race.started < addresses->n) {
			int fd = start_connecting(&addresses->v[race.started], port);

			race.attempts[race.started++] = (struct pollfd){ fd, POLLOUT, 0 };
			if (fd < 0) {
				race.fault = errno;
				continue;
			}
			race.running++;
		}
		if (poll(race.attempts, race.started,
			 race.started < addresses->n ? HEAD_START_MS : (int)left) > 0)
			winner = judge(&race, index);
	}
	for (size_t i = 0; i < race.started; i++)
		fd_release(&race.attempts[i].fd);
	errno = race.fault;
	return winner;
}

bool dial_is_own(const struct address *address)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct ifaddrs *interfaces;
	static long long stale_at;
	struct address own;
	unsigned int port;
	bool found;

	pthread_mutex_lock(&lock);
	if (!interfaces || clock_ms() >= stale_at) {
		if (interfaces)
			freeifaddrs(interfaces);
		if (getifaddrs(&interfaces) < 0)
			interfaces = NULL;
		stale_at = clock_ms() + OWN_ADDRESSES_MS;
	}
	found = !interfaces;
	for (struct ifaddrs *item = interfaces; item && !found; item = item->ifa_next)
		found = item->ifa_addr && address_from_socket(&own, &port, item->ifa_addr) &&
			address_equal(&own, address);
	pthread_mutex_unlock(&lock);
	return found;
}
