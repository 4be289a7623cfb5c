#include "run/running.h"

#include <poll.h>
#include <sys/utsname.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/text.h"
#include "policy/state.h"
#include "run/presence.h"

/* A jail that gives no answer is listed all the same, with the reason. */
static struct json_object *new_unanswered(const char *state, pid_t pid, const char *why)
{
	struct json_object *jail = json_object_new_object();

	json_add_str(jail, "state", state);
	if (pid > 0)
		json_add_int(jail, "pid", pid);
	json_add_text(jail, "error", why);
	return jail;
}

/* Returns NULL if the jail has ended meanwhile. */
static struct json_object *await_status(const char *path, int socket, long long deadline)
{
	long long left = deadline - clock_ms();
	struct json_object *jail;
	struct err err;

	if (unix_peer_shows(socket, "\nState:\tT"))
		return new_unanswered("suspended", unix_peer_of_user(socket),
				      "it cannot answer until it is continued");
	jail = channel_await(socket, left > 0 ? (int)left : 0, &err);
	if (jail)
		json_add_str(jail, "state", "running");
	else if (access(path, F_OK) == 0)
		jail = new_unanswered("unknown", unix_peer_of_user(socket), err.cause);
	return jail;
}

static void ask_supervisors(struct json_object *jails, int timeout_ms)
{
	long long deadline = clock_ms() + timeout_ms;
	auto_strv struct strv paths = { 0 };
	auto_free int *sockets = NULL;

	channel_find(&paths);
	sockets = xcalloc(paths.n + 1, sizeof(*sockets));
	for (size_t i = 0; i < paths.n; i++) {
		sockets[i] = channel_ask(paths.v[i], (char *[]){ "status", NULL });
		if (sockets[i] < 0 && errno != ECONNREFUSED && errno != ENOENT && errno != EPIPE)
			json_object_array_add(jails, new_unanswered("unknown", 0, strerror(errno)));
	}
	for (size_t i = 0; i < paths.n; i++) {
		auto_fd int socket = sockets[i];
		struct json_object *jail =
			socket < 0 ? NULL : await_status(paths.v[i], socket, deadline);

		if (!jail)
			continue;
		json_add_bool(jail, "local",
			      json_get_int(jail, "pid", 0) > 0 &&
				      json_get_int(jail, "pid", 0) == unix_peer_of_user(socket));
		json_object_array_add(jails, jail);
	}
}

static bool same_text(struct json_object *a, struct json_object *b, const char *key)
{
	return streq(json_get_str(a, key) ?: "", json_get_str(b, key) ?: "");
}

/* A supervisor's own answer comes first, and its record fills the gaps. */
static void merge(struct json_object *jails, size_t asked, struct json_object *record)
{
	for (size_t i = 0; i < asked; i++) {
		struct json_object *jail = json_object_array_get_idx(jails, i);

		if (!same_text(jail, record, "host") || json_get_str(jail, "job") ||
		    (json_get_str(jail, "jail") ?
			     !same_text(jail, record, "jail") :
			     json_get_int(jail, "pid", 0) != json_get_int(record, "pid", -1)))
			continue;
		json_object_object_foreach(record, key, value)
			if (!json_object_object_get_ex(jail, key, NULL))
				json_object_object_add(jail, key, json_object_get(value));
		return;
	}
	json_object_array_add(jails, json_object_get(record));
}

void running_state_dirs(const struct policy *policy, struct strv *directories)
{
	auto_free char *given = state_default_dir(policy, (char *[]){ NULL });
	auto_free char *usual = realpath(given, NULL);

	strv_push(directories, policy->state_dir);
	state_list_others(policy, directories);
	if (usual && !strv_has(directories, usual))
		strv_push(directories, usual);
}

int running_list(struct json_object *jails, const struct policy *policy, int timeout_ms,
		 struct err *err)
{
	auto_json struct json_object *records = json_object_new_array();
	auto_strv struct strv states = { 0 };
	struct utsname host = { 0 };
	int result = 0;
	size_t asked;

	(void)uname(&host);
	ask_supervisors(jails, timeout_ms);
	asked = json_object_array_length(jails);
	for (size_t i = 0; i < asked; i++)
		json_add_text(json_object_array_get_idx(jails, i), "host", host.nodename);
	running_state_dirs(policy, &states);
	strv_each(state, &states)
		if (presence_list(*state, records, err) < 0)
			result = -1;
	for (size_t i = 0; i < json_object_array_length(records); i++)
		merge(jails, asked, json_object_array_get_idx(records, i));
	return result;
}

bool running_in_project(struct json_object *jail, const struct policy *policy)
{
	const char *state = json_get_str(jail, "project_state");
	const char *project = json_get_str(jail, "project");
	auto_free char *real = state || !project ? NULL : realpath(project, NULL);

	if (json_get_str(jail, "job"))
		return false;
	if (state)
		return streq(path_base(state), path_base(policy->project_state));
	return project && streq(real ?: project, policy->real_project);
}

bool running_is_silent(struct json_object *jail)
{
	return streq(json_get_str(jail, "state"), "silent");
}

void running_settle(long long since)
{
	for (long long left; (left = since + PRESENCE_SETTLE_MS - clock_ms()) > 0;)
		(void)poll(NULL, 0, (int)left);
}
