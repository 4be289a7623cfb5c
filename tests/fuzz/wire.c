/* What a shim may send: frames from a socket, each read as a request. */
#include <sys/socket.h>

#include "base/fd.h"
#include "chaperon/request.h"

#define INPUT_MAX 65536 /* fits a socket's buffer */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_frame struct frame frame = { 0 };
	struct err err;
	int ends[2];

	if (size > INPUT_MAX || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return 0;
	fd_write_all(ends[0], data, size);
	close(ends[0]);
	while (wire_receive(ends[1], &frame, -1, &err) > 0) {
		struct request request = { 0 };

		/* No descriptors came with it. */
		if (request_parse(&request, &frame, &err) == 0)
			__builtin_trap();
		request_free(&request);
	}
	close(ends[1]);
	return 0;
}
