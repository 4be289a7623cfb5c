/* sjail --request, which runs inside a jail and is not trusted. */
#include <poll.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"
#include "jail/relocation.h"
#include "policy/asked.h"
#include "policy/granted.h"

#define TIMEOUT_MS 15000
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 4000
#define FAILURES_MAX 8 /* in a row, while it waits */

static struct json_object *ask(char *const *words, struct err *err)
{
	auto_free char *path = path_join(getenv(RUNTIME_VARIABLE) ?: INSIDE_DIR, CHANNEL_SOCKET);
	auto_fd int socket = channel_ask(path, words);

	if (socket >= 0)
		return channel_await(socket, TIMEOUT_MS, err);
	err_errno(err, "cannot reach this jail's supervisor at %s", path);
	return NULL;
}

static const char *kind_of(const char *text, bool writes)
{
	if (writes)
		return "rw";
	if (text[0] && strchr("/.~", text[0]))
		return "ro";
	return limit_key(text) || (strchr(text, '=') && !strchr(text, '/')) ? "limit" : "host";
}

static struct json_object *await_answer(const char *id, struct err *err)
{
	int pause = FIRST_PAUSE_MS;

	for (int failures = 0; failures < FAILURES_MAX;) {
		struct json_object *reply = ask((char *[]){ "answer", (char *)id, NULL }, err);

		if (reply && !streq(json_get_str(reply, "state") ?: "", "open"))
			return reply;
		failures = reply ? 0 : failures + 1;
		json_object_put(reply);
		(void)poll(NULL, 0, pause);
		pause += pause < LONGEST_PAUSE_MS ? pause / 8 : 0;
	}
	return NULL;
}

static int report(const struct cli *cli, struct json_object *reply, struct err *err)
{
	const char *state = json_get_str(reply, "state") ?: "",
		   *answer = json_get_str(reply, "answer");
	bool not_here = json_get_bool(reply, "not_here");
	auto_buf struct buf out = { 0 };

	json_add_int(reply, "version", ASKED_VERSION);
	buf_addf(&out, "request %s is %s%s", json_get_str(reply, "id"), state, answer ? ": " : "");
	text_escape(&out, answer ?: "");
	if (streq(state, "open"))
		buf_add_str(&out, "; the same command with --wait waits for the user's answer");
	if (not_here)
		buf_add_str(&out, ", but this jail cannot take the path while it runs: use it in a "
				  "new job, or ask the user to start the jail again");
	buf_add_char(&out, '\n');
	if ((cli->json ? cli_print_json(reply, err) : cli_print(&out, err)) < 0)
		return -1;
	return streq(state, "rejected") ? 1 : not_here ? 2 : 0;
}

int request_command(const struct cli *cli, struct err *err)
{
	const char *kind = kind_of(cli->argument, json_get_bool(cli->extra, "write"));
	const char *reason = json_get_str(cli->extra, "reason");
	auto_json struct json_object *request = NULL, *reply = NULL;
	auto_free char *value = NULL;

	if (!cli->inside) {
		err_set(err, "--request is for a program inside a jail");
		return err_remedy(err, "use --grant, --grant-ro, --grant-rw or --grant-limit");
	}
	if (!reason) {
		err_set(err, "--request needs a reason");
		return err_remedy(err, "add --reason TEXT, which the user will read");
	}
	value = kind[0] == 'r' ? cli_absolute(cli->argument, cli->request.env, err) :
				 xstrdup(cli->argument);
	/* The supervisor checks again, but has no room for a text of any length. */
	if (!value || !(request = asked_new(&(struct policy){ 0 }, NULL, kind, value, reason, err)))
		return streq(kind, "host") && !err->remedy[0] ?
			       err_remedy(err, "if you mean a path, start it with / or ./") :
			       -1;
	reply = ask((char *[]){ "request", (char *)kind, value, (char *)reason, NULL }, err);
	if (reply && json_get_bool(cli->extra, "wait")) {
		auto_json struct json_object *first = take_ptr(&reply);

		reply = await_answer(json_get_str(first, "id"), err);
	}
	return reply ? report(cli, reply, err) : -1;
}
