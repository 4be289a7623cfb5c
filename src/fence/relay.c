/*
 * network.direct for a jail in its own network namespace. Each direct address is put on the jail's
 * loopback interface, with a listener that is relayed to the real one. No socket of the host's
 * ever enters the jail.
 */
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sched.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/dns.h"
#include "fence/pump.h"
#include "fence/reach.h"
#include "fence/service.h"
#include "fence/start.h"

#define CLIENTS_MAX 1024
#define LOOPBACK_INDEX 1
#define ACCEPT_PAUSE_MS 100

struct relay {
	const struct fence_spec *spec;
	struct places places;	  /* the direct hosts, then the name server, which has no name */
	struct pollfd *listeners; /* one for each place, or -1; then the monitor */
};

struct client {
	const struct relay *relay;
	const struct place *place;
	int socket;
};

static struct relay served;
static atomic_int clients;

static int add_to_loopback(const struct address *address)
{
	auto_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_ROUTE);
	unsigned int len = address->family == AF_INET ? 4 : 16;
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg interface;
		struct rtattr local;
		unsigned char bytes[16];
	} request = {
		{ .nlmsg_len = sizeof(request) - 16 + len,
		  .nlmsg_type = RTM_NEWADDR,
		  .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE },
		{ .ifa_family = (unsigned char)address->family,
		  .ifa_prefixlen = (unsigned char)(8 * len),
		  .ifa_flags = IFA_F_NODAD,
		  .ifa_index = LOOPBACK_INDEX },
		{ (unsigned short)RTA_LENGTH(len), IFA_LOCAL },
		{ 0 },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr result;
	} reply = { 0 };

	memcpy(request.bytes, address->bytes, len);
	if (fd < 0 || send(fd, &request, request.header.nlmsg_len, 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) < 0)
		return -1;
	errno = -reply.result.error;
	return errno ? -1 : 0;
}

static int listen_as(const struct place *place)
{
	auto_fd int fd =
		socket(place->address.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(&place->address, place->port, &name);

	/* A new IPv6 address takes a moment to become one that can be bound. */
	if (fd < 0 || setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int)) < 0 ||
	    (address_classify(&place->address) != ADDRESS_LOOPBACK &&
	     add_to_loopback(&place->address) < 0) ||
	    bind(fd, (struct sockaddr *)&name, len) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

/* In a child, which cannot come back. It sends a frame for each place, whose type is an errno. */
static void make_listeners(const struct places *places, int inside, int channel)
{
	auto_fd int of_socket = ioctl(inside, SIOCGSKNS);
	int network = of_socket >= 0 ? of_socket : inside;
	auto_fd int owner = ioctl(network, NS_GET_USERNS);

	if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 || setns(network, CLONE_NEWNET) < 0) {
		wire_answer(channel, NULL, 0);
		return;
	}
	places_each(place, places)
	{
		auto_fd int fd = listen_as(place);

		wire_answer(channel, &fd, fd < 0 ? 0 : 1);
	}
}

static int receive_listeners(struct relay *relay, int channel, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	for (size_t i = 0; i < relay->places.n; i++) {
		if (wire_receive(channel, &frame, -1, err) <= 0)
			return err_set(err, "its helper ended early");
		errno = frame.type;
		/* Two names may share an address, and a host may have no IPv6. */
		if (errno && errno != EADDRINUSE && errno != EAFNOSUPPORT &&
		    relay->places.v[i].address.family != AF_INET6)
			return err_errno(err, "cannot listen in the jail's network namespace");
		relay->listeners[i] =
			(struct pollfd){ frame.fd_count ? take_fd(&frame.fds[0]) : -1, POLLIN, 0 };
	}
	return 0;
}

static int open_listeners(struct relay *relay, int inside, struct err *err)
{
	auto_fd int channel = -1;
	pid_t pid = spawn_fork(&channel);
	int result;

	if (pid == 0) {
		make_listeners(&relay->places, inside, channel);
		_exit(0);
	}
	if (pid < 0)
		return err_errno(err, "cannot start a process");
	result = receive_listeners(relay, channel, err);
	fd_release(&channel);
	spawn_wait(pid);
	return result;
}

static bool forward(const struct client *client)
{
	const struct place *place = client->place;
	auto_free char *refusal = reach_direct_refusal(client->relay->spec, place);
	auto_free char *target =
		xasprintf(strchr(place->name, ':') ? "[%s]:%u" : "%s:%u", place->name, place->port);
	auto_fd int far = socket(place->address.family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(&place->address, place->port, &name);

	return reach_audit(client->relay->spec, "connect", target, refusal) && !refusal &&
	       far >= 0 && connect(far, (struct sockaddr *)&name, len) == 0 &&
	       pump(client->socket, far, NULL, NULL);
}

static void resolve(const void *context, const char *name, struct places *found)
{
	const struct lookup lookup = { .name = name };
	const struct relay *relay = context;

	places_each(place, &relay->places) if (place_has_name(place, &lookup))
		places_add(found, place->name, &place->address, place->port);
}

/* The client must not take a failure for the end of the data. */
static void reset_on_close(int socket)
{
	setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
}

static void *serve_client(void *argument)
{
	auto_free struct client *client = argument;

	if (!client->place->name)
		dns_serve(client->socket, resolve, client->relay);
	else if (!forward(client))
		reset_on_close(client->socket);
	close(client->socket);
	clients--;
	return NULL;
}

static void take_client(const struct relay *relay, size_t index)
{
	int socket = accept4(relay->listeners[index].fd, NULL, NULL, SOCK_CLOEXEC);
	struct client *client;

	if (socket < 0) {
		poll(NULL, 0, errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
		return;
	}
	client = xcalloc(1, sizeof(*client));
	*client = (struct client){ relay, &relay->places.v[index], socket };
	if (++clients > CLIENTS_MAX || service_thread(NULL, serve_client, client) != 0) {
		clients--;
		reset_on_close(socket);
		close(socket);
		free(client);
	}
}

int relay_prepare(const struct fence_spec *spec, int inside, struct err *err)
{
	const struct address loopback = { AF_INET, { 127, 0, 0, 1 } };
	auto_fd int network = inside;

	served.spec = spec;
	/* A name with no address has none inside either, which need not stop the jail. */
	(void)reach_list_direct(spec, &served.places, err);
	places_add(&served.places, NULL, &loopback, DNS_PORT);
	served.listeners = xcalloc(served.places.n + 1, sizeof(*served.listeners));
	return open_listeners(&served, network, err);
}

void relay_run(int monitor)
{
	const size_t count = served.places.n;

	served.listeners[count] = (struct pollfd){ monitor, POLLIN, 0 };
	while ((poll(served.listeners, count + 1, -1) >= 0 || errno == EINTR) &&
	       !served.listeners[count].revents)
		for (size_t i = 0; i < count; i++)
			if (served.listeners[i].revents)
				take_client(&served, i);
}
