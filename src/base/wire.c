#include "base/wire.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"

#define CROWDED_WAIT_MS 20000
#define CROWDED_PAUSE_MS 5

/* Both ends are on one host, so integers are in its byte order. */
struct header {
	uint16_t version;
	uint16_t type;
	uint32_t length;
};

union control {
	struct cmsghdr align;
	char space[CMSG_SPACE(WIRE_FDS_MAX * sizeof(int))];
};

void frame_free(struct frame *frame)
{
	for (size_t i = 0; i < frame->fd_count; i++)
		fd_release(&frame->fds[i]);
	buf_free(&frame->body);
	*frame = (struct frame){ 0 };
}

void wire_put_int(struct buf *body, int64_t value)
{
	buf_add(body, &value, sizeof(value));
}

void wire_put_bytes(struct buf *body, const void *data, size_t len)
{
	wire_put_int(body, (int64_t)len);
	buf_add(body, data, len);
}

void wire_put_str(struct buf *body, const char *text)
{
	wire_put_bytes(body, text, strlen(text));
}

void wire_put_list(struct buf *body, char *const *array)
{
	int64_t count = 0;

	while (array && array[count])
		count++;
	wire_put_int(body, count);
	for (int64_t i = 0; i < count; i++)
		wire_put_str(body, array[i]);
}

/* Steps over @len bytes and returns them, or NULL if there are not so many. */
static const char *advance(struct frame *frame, uint64_t len)
{
	if (frame->broken || len > frame->body.len - frame->at) {
		frame->broken = true;
		return NULL;
	}
	frame->at += len;
	return buf_str(&frame->body) + frame->at - len;
}

int64_t frame_int(struct frame *frame)
{
	int64_t value = 0;
	const char *bytes = advance(frame, sizeof(value));

	if (bytes)
		memcpy(&value, bytes, sizeof(value));
	return value;
}

void frame_bytes(struct frame *frame, struct buf *out)
{
	uint64_t len = (uint64_t)frame_int(frame);
	const char *bytes = advance(frame, len);

	if (bytes)
		buf_add(out, bytes, len);
}

char *frame_str(struct frame *frame)
{
	uint64_t len = (uint64_t)frame_int(frame);
	const char *bytes = advance(frame, len);

	if (bytes && !memchr(bytes, '\0', len))
		return xstrndup(bytes, len);
	frame->broken = true;
	return xcalloc(1, 1);
}

void frame_list(struct frame *frame, struct strv *out)
{
	uint64_t count = (uint64_t)frame_int(frame);

	if (count > WIRE_LIST_MAX)
		frame->broken = true;
	for (; count && !frame->broken; count--)
		strv_take(out, frame_str(frame));
}

bool frame_done(const struct frame *frame)
{
	return !frame->broken && frame->at == frame->body.len;
}

/*
 * The descriptors that all of a user's processes have in flight count against the sender's limit
 * on open files, so a burst of requests can use it up for a moment.
 */
static ssize_t send_patiently(int socket, const struct msghdr *message)
{
	long long deadline = clock_ms() + CROWDED_WAIT_MS;
	ssize_t done;

	while ((done = TEMP_FAILURE_RETRY(sendmsg(socket, message, MSG_NOSIGNAL))) < 0 &&
	       errno == ETOOMANYREFS && clock_ms() < deadline)
		poll(NULL, 0, CROWDED_PAUSE_MS);
	return done;
}

int wire_send(int socket, uint16_t type, const struct buf *body, const int *fds, size_t fd_count)
{
	struct header header = { WIRE_VERSION, type, body ? (uint32_t)body->len : 0 };
	auto_buf struct buf whole = { 0 };
	union control control = { 0 };
	struct iovec rest;
	struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };

	if ((body && body->len > WIRE_BODY_MAX) || fd_count > WIRE_FDS_MAX) {
		errno = E2BIG;
		return -1;
	}
	buf_add(&whole, &header, sizeof(header));
	if (body)
		buf_add(&whole, body->data, body->len);
	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.align.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		control.align.cmsg_level = SOL_SOCKET;
		control.align.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.align), fds, fd_count * sizeof(int));
	}
	for (size_t sent = 0; sent < whole.len;) {
		ssize_t done;

		rest = (struct iovec){ whole.data + sent, whole.len - sent };
		done = send_patiently(socket, &message);
		if (done < 0 && (errno != EAGAIN || fd_wait(socket, POLLOUT, -1) < 0))
			return -1;
		if (done > 0) {
			sent += (size_t)done;
			message.msg_control = NULL;
			message.msg_controllen = 0;
		}
	}
	return 0;
}

int wire_send_int(int socket, uint16_t type, int64_t value)
{
	auto_buf struct buf body = { 0 };

	wire_put_int(&body, value);
	return wire_send(socket, type, &body, NULL, 0);
}

int wire_answer(int socket, const int *fds, size_t fd_count)
{
	if (fd_count && wire_send(socket, 0, NULL, fds, fd_count) == 0)
		return 0;
	return wire_send(socket, (uint16_t)errno, NULL, NULL, 0);
}

/* Moves the received descriptors to @frame. False if there were too many. */
static bool keep_fds(struct msghdr *message, struct frame *frame)
{
	bool fits = !(message->msg_flags & MSG_CTRUNC);

	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item;
	     item = CMSG_NXTHDR(message, item)) {
		if (item->cmsg_level != SOL_SOCKET || item->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = 0; i < (item->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
			int fd;

			memcpy(&fd, CMSG_DATA(item) + i * sizeof(int), sizeof(fd));
			if (frame->fd_count < WIRE_FDS_MAX) {
				frame->fds[frame->fd_count++] = fd;
			} else {
				close(fd);
				fits = false;
			}
		}
	}
	return fits;
}

/* Reads up to @len bytes before @deadline (-1: none). Returns the count, 0 at the end, or -1. */
static ssize_t receive_some(int socket, void *data, size_t len, struct frame *frame,
			    long long deadline)
{
	union control control;
	struct iovec space = { data, len };

	for (;;) {
		struct msghdr message = { .msg_iov = &space,
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = sizeof(control) };
		ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
		long long left = deadline - clock_ms();

		if (got >= 0 && !keep_fds(&message, frame)) {
			errno = ETOOMANYREFS;
			return -1;
		}
		if (got >= 0 || (errno != EAGAIN && errno != EINTR))
			return got;
		if (deadline >= 0 && left <= 0) {
			errno = ETIMEDOUT;
			return -1;
		}
		if (fd_wait(socket, POLLIN, deadline < 0 ? -1 : (int)left) < 0)
			return -1;
	}
}

static int fail(ssize_t got, struct err *err)
{
	return got < 0 ? err_errno(err, "cannot receive a message") :
			 err_set(err, "a message was cut short");
}

int wire_receive(int socket, struct frame *frame, int timeout_ms, struct err *err)
{
	long long deadline = timeout_ms < 0 ? -1 : clock_ms() + timeout_ms;
	struct header header = { 0 };
	ssize_t got;

	frame_free(frame);
	for (size_t have = 0; have < sizeof(header); have += (size_t)got) {
		got = receive_some(socket, (char *)&header + have, sizeof(header) - have, frame,
				   deadline);
		if (have == 0 && (got == 0 || (got < 0 && errno == ECONNRESET)))
			return 0;
		if (got <= 0)
			return fail(got, err);
	}
	if (header.version != WIRE_VERSION) {
		err_set(err, "a message has version %u, not %u", header.version, WIRE_VERSION);
		return err_remedy(err, "sjail was upgraded while this jail ran: start it again");
	}
	if (header.length > WIRE_BODY_MAX)
		return err_set(err, "a message is larger than %u MiB", WIRE_BODY_MAX >> 20);
	frame->type = header.type;
	/* Memory grows with what arrives, not with what the header claims. */
	while (frame->body.len < header.length) {
		size_t wanted = header.length - frame->body.len;

		wanted = wanted > 65536 ? 65536 : wanted;
		got = receive_some(socket, buf_reserve(&frame->body, wanted), wanted, frame,
				   deadline);
		if (got <= 0)
			return fail(got, err);
		buf_commit(&frame->body, (size_t)got);
	}
	return 1;
}
