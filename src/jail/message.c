#include "jail/message.h"

#include <errno.h>
#include <string.h>

#include "base/mem.h"

void message_send_error(int socket, enum message type, const struct err *err)
{
	auto_buf struct buf body = { 0 };

	wire_put_str(&body, err->cause);
	wire_put_str(&body, err->remedy);
	wire_put_int(&body, err->errnum);
	wire_put_int(&body, err->status);
	(void)wire_send(socket, type, &body, NULL, 0);
}

int message_to_error(struct frame *frame, struct err *err)
{
	auto_free char *cause = frame_str(frame);
	auto_free char *remedy = frame_str(frame);

	err_set(err, "%s", cause);
	err->errnum = (int)frame_int(frame);
	err->status = (int)frame_int(frame);
	return err_remedy(err, "%s", remedy);
}

int message_expect(int socket, enum message type, struct frame *frame, struct err *err)
{
	int got = wire_receive(socket, frame, -1, err);

	if (got < 0)
		return -1;
	if (got == 0) {
		frame->type = 0;
		err_set(err, "the jail ended unexpectedly");
		err->errnum = ECONNRESET;
		return -1;
	}
	if (frame->type == type)
		return 0;
	if (frame->type == MESSAGE_ERROR || frame->type == MESSAGE_UNAVAILABLE)
		return message_to_error(frame, err);
	return err_set(err, "the jail sent message %u in place of %u", frame->type, type);
}
