/*
 * Runs outside, and reads none of the bytes that it copies. It trusts the kernel's word for who
 * owns the other end of a connection. The inner socket is made by the jail's init, so it belongs to
 * the jail's own network; no socket of the host's enters the jail, which can start nothing here.
 */
#include "jail/supervisor/publish.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/pump.h"
#include "jail/message.h"
#include "policy/audit.h"
#include "policy/hostrule.h"

#define FIRST_PORT 1024
#define CLIENTS_MAX 256
#define ACCEPT_PAUSE_MS 100

/* In the order of MESSAGE_SOCKETS. */
static const struct address loopbacks[] = { { AF_INET, { 127, 0, 0, 1 } },
					    { AF_INET6, { [15] = 1 } } };
#define LISTENERS_MAX (PUBLISH_MAX * ARRAY_LEN(loopbacks))

struct publisher {
	int fds[LISTENERS_MAX + 1]; /* the connection to init, then the listeners */
	unsigned int inner[LISTENERS_MAX + 1];
	size_t count, clients;
};

static bool parse_port(const char *text, unsigned int *port)
{
	unsigned long long number = 0;
	bool good = text_to_uint(text, PORT_MAX, &number) && number >= FIRST_PORT;

	*port = (unsigned int)number;
	return good;
}

int publish_parse(struct published *ports, const char *text, struct err *err)
{
	const char *colon = strchr(text, ':');
	auto_free char *first = xstrndup(text, strcspn(text, ":"));

	if (!parse_port(first, &ports->outer) ||
	    !parse_port(colon ? colon + 1 : text, &ports->inner)) {
		err_set(err, "--publish cannot be \"%s\"", text);
		return err_remedy(err, "write PORT or OUTSIDE:INSIDE, with ports from %d to %d",
				  FIRST_PORT, PORT_MAX);
	}
	if (ports->inner != INSIDE_PROXY_PORT)
		return 0;
	err_set(err, "--publish %s: in a jail, that port is the proxy's", text);
	return err_remedy(err, "give the server another port");
}

/* Asks for the one socket whose own address is the peer's of @client, and the other way round. */
static bool name_other_end(int client, struct inet_diag_req_v2 *request)
{
	struct sockaddr_storage near, far;
	struct address from, to;
	unsigned int from_port, to_port;

	if (getsockname(client, (struct sockaddr *)&near, &(socklen_t){ sizeof(near) }) < 0 ||
	    getpeername(client, (struct sockaddr *)&far, &(socklen_t){ sizeof(far) }) < 0)
		return false;
	address_from_socket(&from, &from_port, (struct sockaddr *)&far);
	address_from_socket(&to, &to_port, (struct sockaddr *)&near);
	*request = (struct inet_diag_req_v2){
		.sdiag_family = (unsigned char)from.family,
		.sdiag_protocol = IPPROTO_TCP,
		.id = { .idiag_sport = htons((uint16_t)from_port),
			.idiag_dport = htons((uint16_t)to_port),
			.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
	};
	memcpy(request->id.idiag_src, from.bytes, sizeof(from.bytes));
	memcpy(request->id.idiag_dst, to.bytes, sizeof(to.bytes));
	return true;
}

static bool is_from_user(int client)
{
	auto_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = { .header = { .nlmsg_len = sizeof(request),
				  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
				  .nlmsg_flags = NLM_F_REQUEST } };
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply = { 0 };

	if (fd < 0 || !name_other_end(client, &request.body) ||
	    send(fd, &request, sizeof(request), 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) != sizeof(reply))
		return false;
	/*
	 * Where there is no such connection, the kernel answers with a listener. And only while our
	 * end is still connected can no later socket have taken the same addresses.
	 */
	return reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
	       reply.body.id.idiag_dport == request.body.id.idiag_dport &&
	       reply.body.idiag_uid == geteuid() && name_other_end(client, &request.body);
}

/* A client must not take a failure for the end of the data. */
static void reset_on_close(int socket, bool reset)
{
	setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){ reset, 0 },
		   sizeof(struct linger));
}

static void die_with(pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(EXIT_SJAIL);
}

static void forward(int client, const struct frame *sockets, unsigned int port)
{
	for (size_t i = 0; i < sockets->fd_count && i < ARRAY_LEN(loopbacks); i++) {
		struct sockaddr_storage name;
		socklen_t len = address_to_socket(&loopbacks[i], port, &name);

		if (connect(sockets->fds[i], (struct sockaddr *)&name, len) < 0)
			continue;
		reset_on_close(client, !pump(client, sockets->fds[i], NULL, NULL));
		return;
	}
}

static void take_client(struct publisher *publisher, size_t index)
{
	auto_fd int client = accept4(publisher->fds[index], NULL, NULL, SOCK_CLOEXEC);
	auto_frame struct frame sockets = { 0 };
	const pid_t self = getpid();
	struct err ignored;
	pid_t pid;

	if (client < 0) {
		poll(NULL, 0, errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
		return;
	}
	reset_on_close(client, true);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		publisher->clients--;
	if (!is_from_user(client) || publisher->clients == CLIENTS_MAX ||
	    wire_send(publisher->fds[0], MESSAGE_SOCKETS, NULL, NULL, 0) < 0 ||
	    message_expect(publisher->fds[0], MESSAGE_SOCKETS, &sockets, &ignored) < 0)
		return;
	pid = fork();
	publisher->clients += pid > 0;
	if (pid != 0)
		return;
	die_with(self);
	for (size_t i = 0; i < publisher->count; i++)
		close(publisher->fds[i]);
	forward(client, &sockets, publisher->inner[index]);
	_exit(0);
}

/* Signals stay blocked, and its own session keeps it going while sjail is suspended. */
__attribute__((noreturn)) static void serve(struct publisher *publisher, pid_t supervisor)
{
	struct pollfd fds[ARRAY_LEN(publisher->fds)];

	die_with(supervisor);
	if (setsid() < 0 || fd_close_from(0, publisher->fds, publisher->count) < 0)
		_exit(EXIT_SJAIL);
	for (size_t i = 0; i < publisher->count; i++)
		fds[i] = (struct pollfd){ publisher->fds[i], POLLIN, 0 };
	while (poll(fds, publisher->count, -1) > 0 && !fds[0].revents)
		for (size_t i = 1; i < publisher->count; i++)
			if (fds[i].revents)
				take_client(publisher, i);
	_exit(0);
}

static int listen_at(const struct address *address, unsigned int port)
{
	auto_fd int fd = socket(address->family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(address, port, &name);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&name, len) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

/* Both families, or another user could take the one that "localhost" leads to first. */
static int add_port(struct publisher *publisher, const struct policy *policy, const char *text,
		    struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct published ports = { 0 };

	if (publish_parse(&ports, text, err) < 0)
		return -1;
	if (publisher->count + ARRAY_LEN(loopbacks) > ARRAY_LEN(publisher->fds))
		return err_set(err, "a jail can publish at most %d ports", PUBLISH_MAX);
	for (size_t i = 0; i < ARRAY_LEN(loopbacks); i++) {
		int fd = listen_at(&loopbacks[i], ports.outer);

		if (fd < 0 && i && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL))
			continue;
		if (fd < 0) {
			err_errno(err, "cannot publish port %u of this host", ports.outer);
			return err_remedy(err, "choose a free one, as in --publish OTHER:%u",
					  ports.inner);
		}
		publisher->inner[publisher->count] = ports.inner;
		publisher->fds[publisher->count++] = fd;
	}
	json_add_int(fields, "port", ports.outer);
	json_add_int(fields, "inside", ports.inner);
	return audit_write(policy, "publish", fields, err);
}

static pid_t start(struct publisher *publisher, const struct jail *jail, struct err *err)
{
	const pid_t supervisor = getpid();
	auto_fd int inits = -1;
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot publish a port");
	publisher->fds[publisher->count++] = ends[0];
	inits = ends[1];
	for (char *const *text = jail->spec->publish; *text; text++)
		if (add_port(publisher, jail->spec->policy, *text, err) < 0)
			return -1;
	pid = wire_send(jail->control, MESSAGE_ADOPT, NULL, &inits, 1) < 0 ? -1 : fork();
	if (pid == 0)
		serve(publisher, supervisor);
	return pid < 0 ? err_errno(err, "cannot publish a port") : pid;
}

pid_t publish_start(const struct jail *jail, struct err *err)
{
	struct publisher publisher = { 0 };
	pid_t pid;

	if (!jail->spec->publish)
		return 0;
	if (jail->network != NETWORK_OWN) {
		err_set(err,
			"cannot use --publish: this jail shares the host's network, where every "
			"user of the host can reach its servers");
		return err_remedy(err,
				  "use --net proxy with a backend that has network namespaces; "
				  "or leave out --publish, and give the server a password");
	}
	pid = start(&publisher, jail, err);
	while (publisher.count)
		close(publisher.fds[--publisher.count]);
	return pid;
}

void publish_stop(pid_t publisher)
{
	if (publisher <= 0)
		return;
	kill(publisher, SIGKILL);
	spawn_wait(publisher);
}
