#include "proxy/protocol.h"

#include "base/mem.h"

int answer_send_fault(int socket, const struct err *fault)
{
	auto_buf struct buf body = { 0 };

	wire_put_str(&body, fault->cause);
	wire_put_str(&body, fault->remedy);
	wire_put_int(&body, fault->errnum);
	wire_put_int(&body, fault->status);
	return wire_send(socket, ANSWER_FAULT, &body, NULL, 0);
}

int answer_check(struct frame *answer, struct err *err)
{
	auto_free char *cause = NULL;
	auto_free char *remedy = NULL;

	if (answer->type == ANSWER_DONE)
		return 0;
	cause = frame_str(answer);
	remedy = frame_str(answer);
	err_set(err, "%s", cause);
	err_remedy(err, "%s", remedy);
	err->errnum = (int)frame_int(answer);
	err->status = (int)frame_int(answer);
	return -1;
}
