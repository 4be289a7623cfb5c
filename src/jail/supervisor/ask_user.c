/*
 * Runs outside, on the jail's text. That reaches a terminal escaped, and the user's notify command
 * as one argument that starts with sjail's own words, and in variables. No shell sees it.
 */
#include "jail/supervisor/ask_user.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jail/supervisor/grant_follower.h"
#include "policy/asked.h"
#include "policy/enforce.h"
#include "policy/helper_env.h"
#include "policy/keys.h"

#define NOTIFY_SECONDS 60

static char *summary(struct json_object *request)
{
	const char *job = json_get_str(request, "job");
	struct buf line = { 0 };

	buf_addf(&line, "request %s: %s", json_get_str(request, "id"), job ? "job " : "the jail");
	text_escape(&line, job ?: "");
	buf_add_str(&line, " asks ");
	asked_describe(&line, request);
	buf_add_str(&line, "; see `sjail --requests` outside. Its reason: ");
	text_escape(&line, json_get_str(request, "reason"));
	return buf_take(&line);
}

static int limit_time(const struct spawn *spawn, struct err *err)
{
	(void)spawn, (void)err;
	alarm(NOTIFY_SECONDS);
	return 0;
}

static void set_escaped(struct strv *env, const char *name, const char *text)
{
	auto_buf struct buf value = { 0 };

	text_escape(&value, text);
	env_set(env, name, buf_str(&value));
}

static int start_notify(const struct policy *policy, struct json_object *request, struct err *err)
{
	auto_free char *path = policy_trusted_path(policy, policy->notify, err);
	auto_free char *line = summary(request);
	auto_strv struct strv env = { 0 };

	if (!path)
		return -1;
	helper_env_make(&env, policy, NULL);
	set_escaped(&env, "SJAIL_PROJECT", policy->project);
	set_escaped(&env, "SJAIL_REQUEST_ID", json_get_str(request, "id"));
	set_escaped(&env, "SJAIL_REQUEST_KIND", json_get_str(request, "kind"));
	set_escaped(&env, "SJAIL_REQUEST_VALUE", json_get_str(request, "value"));
	set_escaped(&env, "SJAIL_REQUEST_REASON", json_get_str(request, "reason"));
	return spawn_start(&(struct spawn){ .path = path,
					    .argv = (char *[]){ path, line, NULL },
					    .env = env.v,
					    .new_session = true,
					    .prepare = limit_time },
			   err);
}

/* Through a child that ends at once, so that nobody waits for the command. */
static void notify(const struct policy *policy, struct json_object *request)
{
	pid_t pid = policy->notify ? fork() : -1;
	struct err err;

	if (pid == 0) {
		if (start_notify(policy, request, &err) < 0)
			err_report(STDERR_FILENO, "sjail: warning: cannot run the notify command",
				   &err);
		_exit(0);
	}
	if (pid > 0)
		(void)spawn_wait(pid);
}

/* A site that jails its users' jobs does not want a command of theirs run outside on a node. */
static bool may_notify_on_node(const struct policy *policy)
{
	struct policy probe = *policy;
	struct err ignored;
	bool free_node =
		policy->notify && enforce_read_node(&probe, &ignored) == 0 && !probe.enforced;

	enforce_done(&probe);
	return free_node;
}

static void ring(int fd, struct json_object *request)
{
	auto_free char *line = summary(request);
	auto_free char *text = xasprintf(isatty(fd) ? "\a\r\nsjail: %s\r\n" : "sjail: %s\n", line);

	(void)fd_write_all(fd, text, strlen(text));
}

int ask_user_request(const struct channel_context *context, char *const *arguments,
		     struct json_object *result, struct err *err)
{
	const struct jail_spec *spec = context->jail->spec;
	const char *job = spec->in_job ? env_get(spec->helper_env, "SLURM_JOB_ID") : NULL;
	auto_json struct json_object *request =
		asked_new(spec->policy, job, arguments[0], arguments[1], arguments[2], err);
	bool notifies = !spec->in_job || may_notify_on_node(spec->policy);
	int added;

	if (!request)
		return -1;
	if (streq(arguments[0], "host") && !spec->plan->proxy) {
		err_set(err, "this jail has no proxy, so no grant can give it a host");
		return err_remedy(err, "ask the user to start it again with --net proxy");
	}
	json_add_bool(request, "notified", notifies);
	added = asked_add(spec->policy, &request, err);
	if (added < 0)
		return -1;
	if (added && notifies)
		notify(spec->policy, request);
	if (added && context->terminal)
		ring(context->terminal->outer < 0 ? STDERR_FILENO : context->terminal->outer,
		     request);
	json_add_str(result, "id", json_get_str(request, "id"));
	json_add_str(result, "state", "open");
	return 0;
}

/* The reason for a problem may name what is hidden, so only the user gets that. */
int ask_user_answer(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err)
{
	auto_json struct json_object *request =
		asked_find(context->jail->spec->policy, arguments[0], err);
	auto_json struct json_object *problems = NULL;
	const char *state = json_get_str(request, "state");

	if (!request)
		return -1;
	if (streq(state, "approved") && asked_is_path(request)) {
		const char *path = json_get_str(request, "real") ?: json_get_str(request, "value");

		problems = grant_follower_ask(context->jail, err);
		if (!problems)
			return -1;
		json_add_bool(result, "not_here",
			      json_get_str(problems, path) || json_get_str(problems, ""));
	}
	json_add_str(result, "id", arguments[0]);
	json_add_text(result, "state", state);
	json_add_text(result, "answer", json_get_str(request, "answer"));
	return 0;
}

int ask_user_refresh(const struct channel_context *context, char *const *arguments,
		     struct json_object *result, struct err *err)
{
	const struct jail_spec *spec = context->jail->spec;
	struct json_object *problems;

	if (!streq(arguments[0], spec->policy->project_state))
		return 0;
	json_add_text(result, "jail", spec->policy->jail_id);
	json_add_text(result, "job",
		      spec->in_job ? env_get(spec->helper_env, "SLURM_JOB_ID") : NULL);
	problems = grant_follower_ask(context->jail, err);
	if (!problems) {
		problems = json_object_new_object();
		json_add_str(problems, "", "has not followed yet: its filesystems may be slow");
	}
	json_object_object_add(result, "problems", problems);
	return 0;
}

void ask_user_for_jobs(const struct policy *policy, time_t since, struct strv *told)
{
	struct err ignored;
	auto_json struct json_object *list = asked_open(policy, &ignored);

	for (size_t i = 0; list && i < json_object_array_length(list); i++) {
		struct json_object *request = json_object_array_get_idx(list, i);
		const char *id = json_get_str(request, "id");

		if (!json_get_str(request, "job") || json_get_int(request, "time", 0) < since ||
		    strv_has(told, id))
			continue;
		strv_push(told, id);
		if (!json_get_bool(request, "notified"))
			notify(policy, request);
		ring(STDERR_FILENO, request);
	}
}
