/*
 * Sockets are remembered by cookie and looked up through sock_diag(7). Holding them open instead
 * would keep a port bound after the jail had closed it.
 */
#include "fence/listeners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "fence/monitor.h"
#include "fence/service.h"

#define LISTENERS_MAX 16384
/* Kept when the table is full even if not seen listening: their listen(2) may be under way. */
#define RECENT_KEPT 4096
#define REPLY_BYTES 32768

struct own {
	uint64_t cookie;
	bool seen;
};

static pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
static struct own own[LISTENERS_MAX];
static size_t own_count;

struct search {
	void (*visit)(struct search *search, const struct nlmsghdr *reply);
	const struct fence_spec *spec;
	const struct address *address;
	unsigned int port;
	const char *name;
	size_t name_len;
	int type;
	enum listener found;
};

static struct own *find_own(uint64_t cookie)
{
	for (size_t i = own_count; i > 0; i--)
		if (own[i - 1].cookie == cookie)
			return &own[i - 1];
	return NULL;
}

static uint64_t whole_cookie(const __u32 halves[2])
{
	return (uint64_t)halves[1] << 32 | halves[0];
}

/* Shows each reply to the search. False unless the list was complete. */
static bool dump(struct search *search, const void *request, size_t len)
{
	auto_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	auto_free struct nlmsghdr *replies = xcalloc(1, REPLY_BYTES);

	*replies = (struct nlmsghdr){ .nlmsg_len = NLMSG_LENGTH(len),
				      .nlmsg_type = SOCK_DIAG_BY_FAMILY,
				      .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP };
	memcpy(NLMSG_DATA(replies), request, len);
	if (fd < 0 || send(fd, replies, replies->nlmsg_len, 0) < 0)
		return false;
	for (;;) {
		ssize_t left = TEMP_FAILURE_RETRY(recv(fd, replies, REPLY_BYTES, 0));

		if (left <= 0)
			return false;
		for (struct nlmsghdr *reply = replies; NLMSG_OK(reply, left);
		     reply = NLMSG_NEXT(reply, left)) {
			if (reply->nlmsg_type == NLMSG_DONE)
				return *(int *)NLMSG_DATA(reply) == 0;
			if (reply->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return false;
			search->visit(search, reply);
		}
	}
}

static bool dump_tcp(struct search *search)
{
	struct inet_diag_req_v2 request = { .sdiag_family = AF_INET,
					    .sdiag_protocol = IPPROTO_TCP,
					    .idiag_states = 1 << TCP_LISTEN,
					    .id.idiag_sport = htons((uint16_t)search->port) };

	if (!dump(search, &request, sizeof(request)))
		return false;
	request.sdiag_family = AF_INET6;
	return dump(search, &request, sizeof(request));
}

static bool dump_unix(struct search *search)
{
	const struct unix_diag_req request = { .sdiag_family = AF_UNIX,
					       .udiag_states = 1 << TCP_LISTEN,
					       .udiag_show = UDIAG_SHOW_NAME };

	return dump(search, &request, sizeof(request));
}

static bool is_own(uint64_t cookie)
{
	hold_lock(&own_lock);

	return find_own(cookie);
}

static bool is_projects(const struct fence_spec *spec, uint64_t cookie)
{
	auto_frame struct frame answer = { 0 };
	auto_buf struct buf fields = { 0 };
	struct err ignored;

	wire_put_int(&fields, (int64_t)cookie);
	return spec && !spec->private &&
	       monitor_ask(spec, MONITOR_LISTENER, &fields, -1, &answer, &ignored) == 0 &&
	       frame_int(&answer) == 1;
}

/* Where several share an address, any of them may get the connection. */
static void count_match(struct search *search, uint64_t cookie, enum listener otherwise)
{
	enum listener found = otherwise;

	if (is_own(cookie))
		found = LISTENER_OWN;
	else if (is_projects(search->spec, cookie))
		found = LISTENER_PROJECT;
	if (found > search->found)
		search->found = found;
}

/* PMIx's servers and SSH tunnels listen there. Debian gives the host's own name another address. */
static bool is_localhost(const struct address *address)
{
	return address_equal(address, &(struct address){ AF_INET, { 127, 0, 0, 1 } }) ||
	       address_equal(address, &(struct address){ AF_INET6, { [15] = 1 } });
}

/* The attributes of @reply follow a header of @header bytes. */
static struct rtattr *find_attribute(const struct nlmsghdr *reply, size_t header, int type)
{
	long left = (long)reply->nlmsg_len - (long)NLMSG_LENGTH(header);

	for (struct rtattr *item = (struct rtattr *)((char *)NLMSG_DATA(reply) + header);
	     RTA_OK(item, left); item = RTA_NEXT(item, left))
		if (item->rta_type == type)
			return item;
	return NULL;
}

/* A socket cannot change this once it is bound. */
static bool is_ipv6_only(const struct nlmsghdr *reply)
{
	struct rtattr *item =
		find_attribute(reply, sizeof(struct inet_diag_msg), INET_DIAG_SKV6ONLY);

	return item && RTA_PAYLOAD(item) && *(unsigned char *)RTA_DATA(item);
}

static void match_tcp(struct search *search, const struct nlmsghdr *reply)
{
	static const unsigned char any[16];
	const struct inet_diag_msg *socket = NLMSG_DATA(reply);
	struct address bound = { .family = socket->idiag_family };
	struct sockaddr_storage spelled;
	unsigned int port;
	bool takes_all, is_private;

	memcpy(bound.bytes, socket->id.idiag_src, bound.family == AF_INET ? 4 : 16);
	/* There and back, which unmaps an IPv4 address. */
	address_to_socket(&bound, ntohs(socket->id.idiag_sport), &spelled);
	address_from_socket(&bound, &port, (struct sockaddr *)&spelled);
	takes_all = memcmp(bound.bytes, any, bound.family == AF_INET ? 4 : 16) == 0 &&
		    (bound.family == search->address->family ||
		     (bound.family == AF_INET6 && !is_ipv6_only(reply)));
	is_private = is_localhost(&bound) || (socket->idiag_uid != getuid() &&
					      address_classify(&bound) == ADDRESS_LOOPBACK);
	if (port == search->port && (takes_all || address_equal(&bound, search->address)))
		count_match(search, whole_cookie(socket->id.idiag_cookie),
			    is_private ? LISTENER_PRIVATE : LISTENER_FOREIGN);
}

enum listener listeners_find_in_project(const struct fence_spec *spec,
					const struct address *address, unsigned int port)
{
	struct search search = { match_tcp, spec, .address = address, .port = port };

	return dump_tcp(&search) ? search.found : LISTENER_PRIVATE;
}

enum listener listeners_find_tcp(const struct address *address, unsigned int port)
{
	return listeners_find_in_project(NULL, address, port);
}

static void match_abstract(struct search *search, const struct nlmsghdr *reply)
{
	const struct unix_diag_msg *socket = NLMSG_DATA(reply);
	struct rtattr *name = find_attribute(reply, sizeof(*socket), UNIX_DIAG_NAME);

	if (name && socket->udiag_type == search->type && RTA_PAYLOAD(name) == search->name_len &&
	    memcmp(RTA_DATA(name), search->name, search->name_len) == 0)
		count_match(search, whole_cookie(socket->udiag_cookie), LISTENER_FOREIGN);
}

enum listener listeners_find_abstract(const char *name, size_t len, int type)
{
	struct search search = { match_abstract, .name = name, .name_len = len, .type = type };

	return dump_unix(&search) ? search.found : LISTENER_FOREIGN;
}

static void mark_seen(struct search *search, const struct nlmsghdr *reply)
{
	const struct inet_diag_msg *tcp = NLMSG_DATA(reply);
	const struct unix_diag_msg *local = NLMSG_DATA(reply);
	struct own *entry = find_own(whole_cookie(
		local->udiag_family == AF_UNIX ? local->udiag_cookie : tcp->id.idiag_cookie));

	(void)search;
	if (entry)
		entry->seen = true;
}

/* For the project's other jails. */
static void announce(const struct buf *cookies, bool listening)
{
	auto_frame struct frame answer = { 0 };
	auto_buf struct buf fields = { 0 };
	struct err ignored;

	wire_put_bytes(&fields, buf_str(cookies), cookies->len);
	wire_put_int(&fields, listening);
	(void)monitor_ask(NULL, MONITOR_LISTENING, &fields, -1, &answer, &ignored);
}

static void forget_closed(void)
{
	struct search search = { .visit = mark_seen };
	const size_t count = own_count;
	auto_buf struct buf closed = { 0 };

	if (!dump_tcp(&search) || !dump_unix(&search))
		return;
	own_count = 0;
	for (size_t i = 0; i < count; i++) {
		if (own[i].seen || i + RECENT_KEPT >= count)
			own[own_count++] = (struct own){ .cookie = own[i].cookie };
		else
			buf_add(&closed, &own[i].cookie, sizeof(own[i].cookie));
	}
	announce(&closed, false);
}

void listeners_add(const struct fence_spec *spec, uint64_t cookie)
{
	auto_buf struct buf added = { 0 };
	hold_lock(&own_lock);

	if (own_count == LISTENERS_MAX)
		forget_closed();
	if (!cookie || own_count == LISTENERS_MAX || find_own(cookie))
		return;
	own[own_count++] = (struct own){ .cookie = cookie };
	buf_add(&added, &cookie, sizeof(cookie));
	if (spec->in_job)
		announce(&added, true);
}
