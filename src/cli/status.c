#include "cli/status.h"

#include <limits.h>
#include <time.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/text.h"
#include "jail/relocation.h"

#define STATUS_VERSION 1
#define ANSWER_TIMEOUT_MS 8000 /* for all jails together */

static int add_this_jail(struct json_object *jails, struct err *err)
{
	auto_free char *path = path_join(getenv(RUNTIME_VARIABLE) ?: INSIDE_DIR, CHANNEL_SOCKET);
	auto_fd int socket = channel_ask(path, (char *[]){ "describe", NULL });
	struct json_object *jail;

	if (socket < 0)
		return err_errno(err, "cannot reach this jail's supervisor at %s", path);
	jail = channel_await(socket, ANSWER_TIMEOUT_MS, err);
	if (!jail)
		return err_prefix(err, "cannot ask this jail's supervisor");
	json_add_str(jail, "state", "running");
	return json_object_array_add(jails, jail);
}

/* A jail that gives no answer is listed all the same, with the reason. */
static struct json_object *new_silent(const char *state, pid_t pid, const char *why)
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
		return new_silent("suspended", unix_peer_of_user(socket),
				  "it cannot answer until it is continued");
	jail = channel_await(socket, left > 0 ? (int)left : 0, &err);
	if (jail)
		json_add_str(jail, "state", "running");
	else if (access(path, F_OK) == 0)
		jail = new_silent("unknown", unix_peer_of_user(socket), err.cause);
	return jail;
}

static void add_all_jails(struct json_object *jails)
{
	long long deadline = clock_ms() + ANSWER_TIMEOUT_MS;
	auto_strv struct strv paths = { 0 };
	auto_free int *sockets = NULL;

	channel_find(&paths);
	sockets = xcalloc(paths.n + 1, sizeof(*sockets));
	for (size_t i = 0; i < paths.n; i++) {
		sockets[i] = channel_ask(paths.v[i], (char *[]){ "status", NULL });
		if (sockets[i] < 0 && errno != ECONNREFUSED && errno != ENOENT && errno != EPIPE)
			json_object_array_add(jails, new_silent("unknown", 0, strerror(errno)));
	}
	for (size_t i = 0; i < paths.n; i++) {
		auto_fd int socket = sockets[i];
		struct json_object *jail =
			socket < 0 ? NULL : await_status(paths.v[i], socket, deadline);

		if (jail)
			json_object_array_add(jails, jail);
	}
}

static int by_start(const void *first, const void *second)
{
	int64_t a = json_get_int(*(struct json_object *const *)first, "started", 0);
	int64_t b = json_get_int(*(struct json_object *const *)second, "started", 0);

	return (a > b) - (a < b);
}

static void add_cell(struct buf *out, struct json_object *jail, const char *key, int width)
{
	auto_buf struct buf cell = { 0 };

	text_escape(&cell, json_object_get_string(json_object_object_get(jail, key)) ?: "-");
	buf_addf(out, "%-*s%c", width, buf_str(&cell), width ? ' ' : '\n');
}

static void add_line(struct buf *out, struct json_object *jail)
{
	time_t started = (time_t)json_get_int(jail, "started", 0);
	char when[32] = "-";
	struct tm parts;

	if (started && localtime_r(&started, &parts))
		(void)strftime(when, sizeof(when), "%Y-%m-%dT%H:%M", &parts);
	add_cell(out, jail, "jail", 12);
	add_cell(out, jail, "state", 9);
	add_cell(out, jail, "pid", 7);
	add_cell(out, jail, "job", 9);
	buf_addf(out, "%-16s ", when);
	add_cell(out, jail, "backend", 8);
	add_cell(out, jail, json_get_str(jail, "error") ? "error" : "project", 0);
}

int status_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *jails = json_object_new_array();
	char host[HOST_NAME_MAX + 1] = "";
	auto_buf struct buf out = { 0 };

	(void)gethostname(host, sizeof(host) - 1);
	json_add_int(report, "version", STATUS_VERSION);
	json_add_text(report, "host", host);
	json_object_object_add(report, "jails", jails);
	if (cli->request.project) {
		err_set(err, "--status lists the jails of all your projects");
		return err_remedy(err, "leave out --project");
	}
	if (!cli->inside)
		add_all_jails(jails);
	else if (add_this_jail(jails, err) < 0)
		return -1;
	json_object_array_sort(jails, by_start);
	if (cli->json)
		return cli_print_json(report, err);
	if (json_object_array_length(jails))
		buf_add_str(&out, "JAIL         STATE     PID     JOB       STARTED          "
				  "BACKEND  PROJECT\n");
	else
		buf_addf(&out, "You have no running jail on %s.\n", host);
	for (size_t i = 0; i < json_object_array_length(jails); i++)
		add_line(&out, json_object_array_get_idx(jails, i));
	return cli_print(&out, err);
}
