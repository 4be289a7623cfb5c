/*
 * Runs outside the jail, under the fence's allow-list. Any program of the jail may speak here, not
 * just the library, so a request counts for no more than a system call with those arguments.
 */
#include "fence/door_calls.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/mem.h"
#include "fence/reach.h"

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(DOOR_FDS_MAX * sizeof(int))];
};

int door_connect(int dir, const char name[DOOR_NAME_BYTES])
{
	auto_free char *text = xstrndup(name, DOOR_NAME_BYTES);
	struct sockaddr_un pinned = { .sun_family = AF_UNIX };
	auto_fd int file = -1;
	auto_fd int channel = -1;

	if (strspn(text, "0123456789abcdef") != DOOR_NAME_BYTES)
		return -1;
	/* A link would be followed in the host's view. */
	file = openat(dir, text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0)
		return -1;
	channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	(void)snprintf(pinned.sun_path, sizeof(pinned.sun_path), "%s", fd_name(file).text);
	if (channel < 0 || connect(channel, (struct sockaddr *)&pinned, sizeof(pinned)) < 0)
		return -1;
	return take_fd(&channel);
}

int door_receive(struct call *call)
{
	struct door_call *door = call->door;
	union rights rights = { 0 };
	struct iovec space = { &door->request, sizeof(door->request) };
	struct msghdr message = { .msg_iov = &space,
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	struct ucred peer = { 0 };
	ssize_t got;

	fd_wait(call->channel, POLLIN, -1);
	got = recvmsg(call->channel, &message, MSG_CMSG_CLOEXEC);
	/* The kernel puts all of a message's descriptors in one item, and closes those beyond it.
	 */
	if (got >= 0 && CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(door->sent, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	if (got != sizeof(door->request) || door->request.version != DOOR_VERSION ||
	    (message.msg_flags & MSG_TRUNC))
		return -EPROTO;
	if (message.msg_flags & MSG_CTRUNC)
		return -ENOBUFS;
	getsockopt(call->channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	call->request.pid = (__u32)peer.pid;
	call->request.data.nr = door->request.call;
	for (size_t i = 0; i < ARRAY_LEN(door->request.args); i++)
		call->request.data.args[i] = (uint32_t)door->request.args[i];
	return 0;
}

int door_resolve(const struct fence_spec *spec, struct call *call)
{
	const char *name = call->door->request.name;
	struct door_reply *reply = &call->door->reply;
	auto_places struct places found = { 0 };
	struct err ignored;
	struct host host;
	size_t count = 0;

	if (host_parse(&host, name, strnlen(name, sizeof(call->door->request.name)), &ignored) ==
		    0 &&
	    !host.is_address)
		reach_resolve(spec, host.name, &found);
	for (; count < found.n && count < ARRAY_LEN(reply->addresses); count++) {
		reply->addresses[count].family = found.v[count].address.family;
		memcpy(reply->addresses[count].bytes, found.v[count].address.bytes,
		       sizeof(reply->addresses[count].bytes));
	}
	return 0;
}

void door_answer(struct call *call, int result)
{
	struct door_call *door = call->door;
	size_t count = result < 0 ? 0 : (size_t)(door->made[0] >= 0) + (door->made[1] >= 0);
	union rights rights = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET,
					    SCM_RIGHTS } };
	struct iovec whole = { &door->reply, sizeof(door->reply) };
	const struct msghdr message = { .msg_iov = &whole,
					.msg_iovlen = 1,
					.msg_control = &rights,
					.msg_controllen =
						count ? CMSG_SPACE(count * sizeof(int)) : 0 };

	/* First, or the caller's close(2) might not free its port. */
	for (size_t i = 0; i < DOOR_FDS_MAX; i++)
		fd_release(&door->sent[i]);
	door->reply.result = result == CALL_CONTINUE ? DOOR_MAKE_IT_YOURSELF : result;
	memcpy(CMSG_DATA(&rights.header), door->made, sizeof(door->made));
	(void)sendmsg(call->channel, &message, MSG_NOSIGNAL);
	for (size_t i = 0; i < DOOR_FDS_MAX; i++)
		fd_release(&door->made[i]);
}
