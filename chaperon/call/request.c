#include "chaperon/call/request.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "shims/protocol.h"

/* For the rest of a frame that has begun. */
#define FRAME_TIMEOUT_MS 30000
#define CLIENT_NAME_MAX 64

int request_parse(struct request *request, struct frame *frame, struct err *err)
{
	int64_t limit_count;

	for (size_t i = 0; i < ARRAY_LEN(request->stdio); i++)
		request->stdio[i] = i < frame->fd_count ? take_fd(&frame->fds[i]) : -1;
	request->audit = json_object_new_object();
	request->client = frame_str(frame);
	frame_list(frame, &request->args);
	frame_list(frame, &request->env);
	request->cwd = frame_str(frame);
	request->umask = (mode_t)frame_int(frame) & 0777;
	request->ignored = (uint32_t)frame_int(frame);
	limit_count = frame_int(frame);
	for (int64_t i = 0; i < RLIM_NLIMITS; i++)
		request->limits[i] = i < limit_count ? (rlim_t)frame_int(frame) : RLIM_INFINITY;
	if (frame->type != SHIM_REQUEST || !frame_done(frame) ||
	    frame->fd_count != ARRAY_LEN(request->stdio) ||
	    strlen(request->client) > CLIENT_NAME_MAX || text_has_control(request->client))
		return err_set(err, "the request is malformed");
	return 0;
}

void request_free(struct request *request)
{
	free(request->client);
	strv_free(&request->args);
	strv_free(&request->env);
	free(request->cwd);
	for (size_t i = 0; request->audit && i < ARRAY_LEN(request->stdio); i++)
		fd_release(&request->stdio[i]);
	json_object_put(request->audit);
	*request = (struct request){ 0 };
}

int request_hear(struct request *request, struct frame *frame, struct err *err)
{
	int got = fd_wait(request->socket, POLLIN, -1) < 0 ?
			  0 :
			  wire_receive(request->socket, frame, FRAME_TIMEOUT_MS, err);
	int64_t number;

	if (got <= 0)
		return got < 0 ? -1 : err_set(err, "the shim has ended");
	if (frame->type != SHIM_SIGNAL)
		return frame->type;
	number = frame_int(frame);
	if (request->running > 0 && number > 0 && number < 32)
		kill(request->wrapped ? -request->running : request->running, (int)number);
	return SHIM_SIGNAL;
}

static int await(struct request *request, int type, struct frame *frame, struct err *err)
{
	int heard;

	while ((heard = request_hear(request, frame, err)) == SHIM_SIGNAL)
		continue;
	if (heard >= 0 && heard != type)
		return err_set(err, "the shim's answer is malformed");
	return heard < 0 ? -1 : 0;
}

/* Asks about @path, with up to two numbers. Returns a descriptor if the shim sent one, else 0. */
static int ask(struct request *request, uint16_t type, const char *path, const int64_t numbers[2],
	       struct buf *out, struct err *err)
{
	auto_frame struct frame reply = { 0 };
	auto_buf struct buf body = { 0 };
	auto_buf struct buf unused = { 0 };
	int cause;

	wire_put_str(&body, path);
	wire_put_int(&body, numbers[0]);
	wire_put_int(&body, numbers[1]);
	if (wire_send(request->socket, type, &body, NULL, 0) < 0)
		return err_errno(err, "cannot reach the shim");
	if (await(request, SHIM_REPLY, &reply, err) < 0)
		return -1;
	cause = (int)frame_int(&reply);
	frame_bytes(&reply, out ? out : &unused);
	if (!frame_done(&reply) || reply.fd_count != (type == SHIM_OPEN && !cause))
		return err_set(err, "the shim's answer is malformed");
	errno = cause;
	if (cause)
		return err_errno(err, "cannot open %s", path[0] ? path : "the standard input");
	return reply.fd_count ? take_fd(&reply.fds[0]) : 0;
}

int request_read_file(struct request *request, const char *path, struct buf *out, size_t limit,
		      struct err *err)
{
	errno = ENOENT;
	if (path && !path[0])
		return err_errno(err, "cannot open a file with no name");
	if (ask(request, SHIM_READ, path ? path : "", (int64_t[]){ (int64_t)limit, 0 }, out, err) <
	    0)
		return -1;
	errno = EFBIG;
	return out->len > limit ? err_errno(err, "cannot read %s", path ? path : "the input") : 0;
}

int request_open(struct request *request, const char *path, int flags, struct err *err)
{
	return ask(request, SHIM_OPEN, path, (int64_t[]){ flags, 0644 }, NULL, err);
}

void request_make_dirs(struct request *request, const char *path)
{
	struct err ignored;

	ask(request, SHIM_MAKE_DIRS, path, (int64_t[]){ 0, 0 }, NULL, &ignored);
}

int request_access(struct request *request, const char *path, int mode)
{
	struct err err;

	if (ask(request, SHIM_ACCESS, path, (int64_t[]){ mode, 0 }, NULL, &err) == 0)
		return 0;
	return err.errnum ? err.errnum : EIO;
}

char *request_resolve(struct request *request, const char *path)
{
	auto_buf struct buf real = { 0 };
	struct err err;

	if (ask(request, SHIM_RESOLVE, path, (int64_t[]){ 0, 0 }, &real, &err) < 0)
		return NULL;
	return buf_take(&real);
}

int request_start_command(struct request *request, const char *path, char *const *argv,
			  char *const *env, const char *cwd, bool leads, struct err *err)
{
	auto_buf struct buf body = { 0 };

	wire_put_str(&body, path);
	wire_put_list(&body, argv);
	wire_put_list(&body, env);
	wire_put_str(&body, cwd);
	wire_put_int(&body, leads);
	if (wire_send(request->socket, SHIM_RELAY, NULL, NULL, 0) < 0 ||
	    wire_send(request->socket, SHIM_RUN, &body, NULL, 0) < 0)
		return err_errno(err, "cannot reach the shim");
	return 0;
}

int request_wait_command(struct request *request, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	return await(request, SHIM_RAN, &frame, err) < 0 ? -1 : (int)(frame_int(&frame) & 0xffff);
}

int request_sleep(struct request *request, int ms)
{
	long long deadline = clock_ms() + ms;
	auto_frame struct frame frame = { 0 };
	struct err err;

	for (long long left = ms; left > 0; left = deadline - clock_ms()) {
		int64_t number;

		if (fd_wait(request->socket, POLLIN, (int)left) <= 0)
			break;
		if (wire_receive(request->socket, &frame, FRAME_TIMEOUT_MS, &err) <= 0)
			return SIGHUP;
		number = frame.type == SHIM_SIGNAL ? frame_int(&frame) : 0;
		if (number > 0 && number < 32 && number != SIGSTOP && number != SIGCONT &&
		    number != SIGWINCH && !(request->ignored >> number & 1))
			return (int)number;
	}
	return 0;
}

void request_printf(struct request *request, int stream, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	(void)fd_write_all(request->stdio[stream], text, strlen(text));
}
