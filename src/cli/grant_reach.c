#include "cli/grant_reach.h"

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/granted.h"

#define TIMEOUT_MS 5000 /* for all jails together */

static bool add_jail(struct json_object *jails, struct json_object *reply, const char *path,
		     struct buf *out)
{
	struct json_object *problems = json_get(reply, "problems", json_type_object);
	const char *problem = json_get_str(problems, path) ?: json_get_str(problems, "");
	const char *job = json_get_str(reply, "job");

	if (!problems)
		return false;
	if (problem) {
		buf_add_str(out, job ? "  the running job " : "  the running jail ");
		text_escape(out, job ?: json_get_str(reply, "jail") ?: "");
		buf_add_char(out, ' ');
		text_escape(out, problem);
		buf_add_char(out, '\n');
	}
	json_add_text(reply, "problem", problem);
	json_object_object_del(reply, "problems");
	json_object_array_add(jails, json_object_get(reply));
	return problem;
}

size_t grant_reach(const struct policy *policy, const char *path, struct json_object *report,
		   struct buf *out)
{
	struct json_object *jails = json_object_new_array();
	long long deadline = clock_ms() + TIMEOUT_MS;
	auto_strv struct strv paths = { 0 };
	auto_free int *sockets = NULL;
	size_t differing = 0, silent = 0;

	granted_announce(policy);
	channel_find(&paths);
	sockets = xcalloc(paths.n + 1, sizeof(*sockets));
	for (size_t i = 0; i < paths.n; i++)
		sockets[i] = channel_ask(paths.v[i],
					 (char *[]){ "refresh", policy->project_state, NULL });
	for (size_t i = 0; i < paths.n; i++) {
		long long left = deadline - clock_ms();
		auto_json struct json_object *reply = NULL;
		auto_fd int socket = sockets[i];
		struct err ignored;

		if (socket < 0)
			continue;
		reply = channel_await(socket, left > 0 ? (int)left : 1, &ignored);
		silent += !reply;
		differing += add_jail(jails, reply, path, out);
	}
	if (silent)
		buf_addf(out, "  %zu of your jails on this host did not answer\n", silent);
	json_object_object_add(report, "jails", jails);
	return differing;
}
