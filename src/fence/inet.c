/* Connecting TCP and UDP sockets. */
#include <netinet/tcp.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/wire.h"
#include "fence/dns.h"
#include "fence/handlers.h"
#include "fence/pmix.h"
#include "fence/reach.h"
#include "fence/service.h"

#define ACCEPT_TIMEOUT_MS 10000
#define CLIENTS_MAX 2048
#define SHORTEST_IPV6_ADDRESS offsetof(struct sockaddr_in6, sin6_scope_id)

static const struct address loopback = { AF_INET, { 127, 0, 0, 1 } };

struct client {
	const struct fence_spec *spec;
	int socket;
	struct address address; /* that it asked for */
	unsigned int port;
};

static atomic_int clients;

/* Replaces the destination, in the spelling that the caller used. */
static void redirect(struct connection *to, const struct address *address, unsigned int port)
{
	struct address spelled = *address;

	if (to->address.ss_family == AF_INET6 && address->family == AF_INET) {
		spelled = (struct address){ AF_INET6, { [10] = 0xff, [11] = 0xff } };
		memcpy(spelled.bytes + 12, address->bytes, 4);
	}
	to->len = address_to_socket(&spelled, port, &to->address);
}

static bool socket_end(int socket, bool far, struct address *address, unsigned int *port)
{
	struct sockaddr_storage end = { 0 };
	struct sockaddr *name = (struct sockaddr *)&end;
	socklen_t len = sizeof(end);

	return (far ? getpeername(socket, name, &len) : getsockname(socket, name, &len)) == 0 &&
	       address_from_socket(address, port, name);
}

static bool is_far_end_of(int accepted, int socket)
{
	struct address expected, peer;
	unsigned int expected_port, peer_port;

	return socket_end(socket, false, &expected, &expected_port) &&
	       socket_end(accepted, true, &peer, &peer_port) && address_equal(&expected, &peer) &&
	       expected_port == peer_port;
}

/* Anybody on the host can connect to @listener. All but @socket are turned away. */
static int accept_only(int listener, int socket)
{
	long long deadline = clock_ms() + ACCEPT_TIMEOUT_MS;

	for (long long left = ACCEPT_TIMEOUT_MS; left > 0; left = deadline - clock_ms()) {
		auto_fd int accepted = -1;

		if (fd_wait(listener, POLLIN, (int)left) <= 0)
			break;
		accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (accepted >= 0 && is_far_end_of(accepted, socket))
			return take_fd(&accepted);
	}
	return -1;
}

static bool is_unconnected(int socket)
{
	struct tcp_info info = { 0 };
	socklen_t len = sizeof(info);

	return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 &&
	       info.tcpi_state == TCP_CLOSE;
}

/* Connects the caller to a port that is open for this one call. *@served gets the other end. */
static int connect_to_self(struct connection *to, int *served)
{
	auto_fd int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(&loopback, 0, &name);
	/* Some programs call connect(2) again to learn how the first call went. */
	bool first = is_unconnected(to->socket);
	struct address address;
	unsigned int port;
	int result;

	if (listener < 0 || bind(listener, (struct sockaddr *)&name, len) < 0 ||
	    listen(listener, SOMAXCONN) < 0 || !socket_end(listener, false, &address, &port))
		return -errno;
	redirect(to, &loopback, port);
	result = connect_as_asked(to);
	/* Whatever the result: a connection goes on after a signal. */
	if (first && !is_unconnected(to->socket))
		*served = accept_only(listener, to->socket);
	return result;
}

static int connect_proxy(const struct fence_spec *spec, struct connection *to)
{
	static pthread_mutex_t send_lock = PTHREAD_MUTEX_INITIALIZER;
	auto_fd int served = -1;
	int result = connect_to_self(to, &served);
	hold_lock(&send_lock);

	if (served >= 0 && wire_send(spec->proxy, 0, NULL, &served, 1) < 0)
		return -ECONNREFUSED;
	return result;
}

static void *serve_client(void *argument)
{
	auto_free struct client *client = argument;

	if (client->port == DNS_PORT)
		dns_serve(client->socket, reach_resolve, client->spec);
	else
		pmix_serve(client->spec, client->socket, &client->address, client->port);
	close(client->socket);
	clients--;
	return NULL;
}

/* The fence itself answers for the name server and for the step's PMIx server. */
static int connect_served(const struct fence_spec *spec, struct connection *to,
			  const struct address *address, unsigned int port)
{
	auto_fd int served = -1;
	int result = connect_to_self(to, &served);
	struct client *client;

	if (served < 0)
		return result;
	client = xcalloc(1, sizeof(*client));
	*client = (struct client){ spec, served, *address, port };
	if (++clients > CLIENTS_MAX || service_thread(NULL, serve_client, client) != 0) {
		clients--;
		free(client);
		return -ENOBUFS;
	}
	take_fd(&served);
	return result;
}

/* The kernel reads "any address" as this host. Say so, that what is checked is what is dialled. */
static void settle_wildcard(struct connection *to, struct address *address, unsigned int port)
{
	const struct address any = { .family = address->family };

	if (!address_equal(address, &any))
		return;
	*address = any.family == AF_INET ? loopback : (struct address){ AF_INET6, { [15] = 1 } };
	redirect(to, address, port);
}

static int connect_tcp(const struct fence_spec *spec, struct connection *to, int domain)
{
	struct address address;
	unsigned int port;
	int result;

	if (to->len < (domain == AF_INET ? sizeof(struct sockaddr_in) : SHORTEST_IPV6_ADDRESS))
		return -EINVAL;
	if (to->address.ss_family != domain ||
	    !address_from_socket(&address, &port, (struct sockaddr *)&to->address))
		return -EAFNOSUPPORT;
	settle_wildcard(to, &address, port);
	if (address_equal(&address, &loopback) && port == INSIDE_PROXY_PORT && spec->proxy >= 0)
		return connect_proxy(spec, to);
	if ((address_equal(&address, &loopback) && port == DNS_PORT) ||
	    pmix_is_server(spec->helper_env, &address, port))
		return connect_served(spec, to, &address, port);
	result = reach_check(spec, to->call, &address, port);
	return result < 0 ? result : connect_as_asked(to);
}

int connect_inet(const struct fence_spec *spec, struct connection *to)
{
	int protocol = socket_option(to->socket, SO_PROTOCOL);
	int type = socket_option(to->socket, SO_TYPE);

	if (to->address.ss_family == AF_UNSPEC || socket_is_walled_off(to->socket))
		return connect_as_asked(to);
	if (type == SOCK_STREAM && protocol == IPPROTO_TCP)
		return connect_tcp(spec, to, socket_option(to->socket, SO_DOMAIN));
	if (type != SOCK_DGRAM || protocol != IPPROTO_UDP)
		return -EPERM;
	/* This sends nothing, and tells programs their own address. The socket may be inherited. */
	if (shutdown(to->socket, SHUT_WR) < 0 && errno != ENOTCONN)
		return -errno;
	return connect_as_asked(to);
}
