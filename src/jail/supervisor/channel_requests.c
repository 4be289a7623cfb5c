/*
 * Runs outside, in a short-lived child of the supervisor, on the jail's bytes. It trusts only the
 * side that its caller names. A request runs only if it has a row for that side, with that number
 * of arguments.
 */
#include "jail/supervisor/channel_requests.h"

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/supervisor/acl_requests.h"
#include "jail/supervisor/ask_user.h"
#include "jail/supervisor/guest.h"

#define REQUEST_MAX 8192
#define NOTICE_MAX 400

/* Adds to @result, and returns 0 or -1. */
typedef int request_handler(const struct channel_context *context, char *const *arguments,
			    struct json_object *result, struct err *err);

static int describe(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err)
{
	const struct jail_spec *spec = context->jail->spec;
	auto_free char *network = policy_value_text(spec->policy, "network.mode");

	(void)arguments, (void)err;
	json_add_text(result, "jail", spec->policy->jail_id);
	json_add_text(result, "project", spec->policy->project);
	json_add_text(result, "profile", spec->policy->agent.name);
	json_add_text(result, "backend", context->jail->backend->name);
	json_add_text(result, "network", network);
	json_add_int(result, "started", context->started);
	if (spec->in_job)
		json_add_text(result, "job", env_get(spec->helper_env, "SLURM_JOB_ID"));
	return 0;
}

static int status(const struct channel_context *context, char *const *arguments,
		  struct json_object *result, struct err *err)
{
	json_add_int(result, "pid", context->supervisor);
	return describe(context, arguments, result, err);
}

int channel_print(const struct channel_context *context, const char *text, struct err *err)
{
	const int outer = context->terminal->outer;
	auto_buf struct buf line = { 0 };

	/* The terminal may be raw, and in the middle of the command's own line. */
	buf_add_str(&line, outer < 0 ? "sjail: " : "\r\nsjail: ");
	text_escape(&line, text);
	buf_add_str(&line, outer < 0 ? "\n" : "\r\n");
	if (fd_write_all(outer < 0 ? STDERR_FILENO : outer, line.data, line.len) < 0)
		return err_errno(err, "cannot print the notice");
	return 0;
}

static int notice(const struct channel_context *context, char *const *arguments,
		  struct json_object *result, struct err *err)
{
	(void)result;
	if (!context->terminal)
		return err_set(err, "a job's jail has nobody to read a notice");
	if (!arguments[0][0] || strlen(arguments[0]) > NOTICE_MAX)
		return err_set(err, "a notice must have 1 to %d bytes", NOTICE_MAX);
	return channel_print(context, arguments[0], err);
}

static const struct request {
	const char *name;
	enum channel_side side;
	size_t argument_count;
	request_handler *handle;
} requests[] = {
	{ "describe", CHANNEL_JAIL, 0, describe },
	{ "get-acl", CHANNEL_JAIL, 1, acl_request_get },
	{ "set-acl", CHANNEL_JAIL, 2, acl_request_set },
	{ "request", CHANNEL_JAIL, 3, ask_user_request },
	{ "answer", CHANNEL_JAIL, 1, ask_user_answer },
	{ "refresh", CHANNEL_USER, 1, ask_user_refresh },
	{ "status", CHANNEL_USER, 0, status },
	{ "join", CHANNEL_USER, 2, guest_admit },
	{ "notice", CHANNEL_USER, 1, notice },
};

static int carry_out(const struct channel_context *context, enum channel_side side,
		     struct frame *request, struct json_object *result, struct err *err)
{
	struct channel_context own = *context;
	auto_strv struct strv words = { 0 };

	if (request->type != CHANNEL_VERSION) {
		err_set(err, "the request has version %u, not %d", request->type, CHANNEL_VERSION);
		return err_remedy(err, "use the release of sjail that started this jail");
	}
	if (request->body.len > REQUEST_MAX)
		return err_set(err, "the request is larger than %d bytes", REQUEST_MAX);
	frame_list(request, &words);
	if (!frame_done(request) || !words.n || request->fd_count != acl_request_fds(words.v[0]))
		return err_set(err, "the request is malformed");
	own.descriptor = request->fd_count ? request->fds[0] : -1;
	for (const struct request *row = requests; row < requests + ARRAY_LEN(requests); row++) {
		if (row->side != side || !streq(row->name, words.v[0]))
			continue;
		if (words.n - 1 != row->argument_count)
			return err_set(err, "\"%s\" takes %zu argument(s)", row->name,
				       row->argument_count);
		return row->handle(&own, words.v + 1, result, err);
	}
	return err_set(err, "%s cannot ask for \"%.64s\"",
		       side == CHANNEL_JAIL ? "a jail" : "the user", words.v[0]);
}

struct json_object *channel_dispatch(const struct channel_context *context, enum channel_side side,
				     struct frame *request, struct err *err)
{
	auto_json struct json_object *result = json_object_new_object();

	return carry_out(context, side, request, result, err) < 0 ? NULL : take_ptr(&result);
}
