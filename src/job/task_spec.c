#include "job/task_spec.h"

#include "base/mem.h"

void task_spec_free(struct task_spec *spec)
{
	strv_free(&spec->argv);
	strv_free(&spec->env);
	free(spec->cwd);
	for (size_t i = 0; i < ARRAY_LEN(spec->stdio); i++)
		free(spec->stdio[i]);
	free(spec->prolog);
	free(spec->failure);
	*spec = (struct task_spec){ 0 };
}

static void put_optional(struct buf *body, const char *text)
{
	wire_put_str(body, text ? text : "");
}

int task_spec_send(int socket, const struct task_spec *spec)
{
	auto_buf struct buf body = { 0 };

	wire_put_list(&body, spec->argv.v);
	wire_put_list(&body, spec->env.v);
	put_optional(&body, spec->cwd);
	for (size_t i = 0; i < ARRAY_LEN(spec->stdio); i++)
		put_optional(&body, spec->stdio[i]);
	put_optional(&body, spec->prolog);
	put_optional(&body, spec->failure);
	wire_put_int(&body, spec->flags);
	for (size_t i = 0; i < ARRAY_LEN(spec->limits); i++)
		wire_put_int(&body, (int64_t)spec->limits[i]);
	return wire_send(socket, TASK_START, &body, NULL, 0);
}

int task_spec_receive(int socket, struct task_spec *spec, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	if (wire_receive(socket, &frame, -1, err) < 0)
		return -1;
	frame_list(&frame, &spec->argv);
	frame_list(&frame, &spec->env);
	spec->cwd = frame_str(&frame);
	for (size_t i = 0; i < ARRAY_LEN(spec->stdio); i++)
		spec->stdio[i] = frame_str(&frame);
	spec->prolog = frame_str(&frame);
	spec->failure = frame_str(&frame);
	spec->flags = frame_int(&frame);
	for (size_t i = 0; i < ARRAY_LEN(spec->limits); i++)
		spec->limits[i] = (rlim_t)frame_int(&frame);
	if (frame.type != TASK_START || !frame_done(&frame))
		return err_set(err, "the task's description did not arrive");
	return 0;
}
