/* What a shim may send: frames from a socket, each read as a request. The first brings stdio. */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/call/request.h"

#define INPUT_MAX 65536 /* fits a socket's buffer */

/* Sends raw bytes, which wire_send() cannot, with @count descriptors. */
static void send_with_fds(int socket, const uint8_t *data, size_t size, size_t count)
{
	auto_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE((WIRE_FDS_MAX + 1) * sizeof(int))];
	} control = { .header = { .cmsg_len = CMSG_LEN(count * sizeof(int)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	struct iovec bytes = { (void *)data, size };
	const struct msghdr message = { .msg_iov = &bytes,
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = CMSG_SPACE(count * sizeof(int)) };

	for (size_t i = 0; i < count; i++)
		memcpy(CMSG_DATA(&control.header) + i * sizeof(int), &null, sizeof(int));
	if (sendmsg(socket, &message, 0) != (ssize_t)size)
		abort();
}

/* Returns how many of the frames were accepted as requests. */
static size_t receive(const uint8_t *data, size_t size, size_t fd_count)
{
	auto_frame struct frame frame = { 0 };
	size_t accepted = 0;
	struct err err;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		abort();
	send_with_fds(ends[0], data, size, fd_count);
	close(ends[0]);
	while (wire_receive(ends[1], &frame, -1, &err) > 0) {
		struct request request = { 0 };

		if (request_parse(&request, &frame, &err) == 0) {
			accepted++;
			if (text_has_control(request.client) || request.umask > 0777 ||
			    fcntl(request.stdio[2], F_GETFD) != FD_CLOEXEC)
				abort();
		}
		request_free(&request);
	}
	close(ends[1]);
	return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const size_t wrong[] = { 0, 2, 4, WIRE_FDS_MAX + 1 };

	if (size > INPUT_MAX)
		return 0;
	if (receive(data, size, 3) > 1)
		abort();
	for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
		if (receive(data, size, wrong[i]))
			abort();
	return 0;
}
