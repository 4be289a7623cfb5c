#include "cli/status.h"

#include <limits.h>
#include <time.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/control.h"
#include "jail/relocation.h"
#include "job/stop_mark.h"
#include "run/running.h"

#define STATUS_VERSION 1
#define COLUMN_MAX 40
#define ANSWER_TIMEOUT_MS 8000 /* for all jails together */

static int add_this_jail(struct json_object *jails, const char *host, struct err *err)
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
	json_add_text(jail, "host", host);
	return json_object_array_add(jails, jail);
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

static void add_line(struct buf *out, struct json_object *jail, int host_width)
{
	time_t started = (time_t)json_get_int(jail, "started", 0);
	char when[32] = "-";
	struct tm parts;

	if (started && localtime_r(&started, &parts))
		(void)strftime(when, sizeof(when), "%Y-%m-%dT%H:%M", &parts);
	add_cell(out, jail, "jail", 12);
	add_cell(out, jail, "state", 9);
	add_cell(out, jail, "host", host_width);
	add_cell(out, jail, "pid", 7);
	add_cell(out, jail, "job", 9);
	buf_addf(out, "%-16s ", when);
	add_cell(out, jail, "backend", 8);
	add_cell(out, jail, json_get_str(jail, "project") ? "project" : "error", 0);
}

static int widest(struct json_object *list, const char *key, int least)
{
	size_t width = (size_t)least;

	for (size_t i = 0; i < json_object_array_length(list); i++) {
		const char *text = json_get_str(json_object_array_get_idx(list, i), key) ?: "";

		if (strlen(text) > width && strlen(text) <= COLUMN_MAX)
			width = strlen(text);
	}
	return (int)width;
}

static void format_jails(struct buf *out, struct json_object *jails)
{
	int width = widest(jails, "host", 4);

	if (json_object_array_length(jails))
		buf_addf(out,
			 "JAIL         STATE     %-*s PID     JOB       STARTED          "
			 "BACKEND  PROJECT\n",
			 width, "HOST");
	else
		buf_add_str(out, "You have no running jail.\n");
	for (size_t i = 0; i < json_object_array_length(jails); i++)
		add_line(out, json_object_array_get_idx(jails, i), width);
}

static void format_jobs(struct buf *out, struct json_object *jobs)
{
	int id = widest(jobs, "job", 3), nodes = widest(jobs, "nodes", 5);
	int name = widest(jobs, "name", 4);

	if (json_object_array_length(jobs))
		buf_addf(out, "\nJAIL         STATE      %-*s %-*s %-*s PROJECT\n", id, "JOB",
			 nodes, "NODES", name, "NAME");
	for (size_t i = 0; i < json_object_array_length(jobs); i++) {
		struct json_object *job = json_object_array_get_idx(jobs, i);

		add_cell(out, job, "jail", 12);
		add_cell(out, job, "state", 10);
		add_cell(out, job, "job", id);
		add_cell(out, job, "nodes", nodes);
		add_cell(out, job, "name", name);
		add_cell(out, job, "project", 0);
	}
}

static void format_stopped(struct buf *out, struct json_object *projects)
{
	for (size_t i = 0; i < json_object_array_length(projects); i++) {
		buf_add_str(out, i ? "" : "\n");
		text_escape(out, json_as_str(json_object_array_get_idx(projects, i)));
		buf_add_str(out, " takes no new jobs until `sjail --resume`\n");
	}
}

struct lists {
	struct json_object *jails, *jobs, *stopped;
};

static void add_all(struct control *control, const struct lists *lists, long long began)
{
	auto_json struct json_object *jails = NULL;
	auto_queue struct queue queue = { 0 };

	strv_each(state, &control->states) {
		auto_free char *project = NULL;

		if (stop_mark_read(*state) <= 0)
			continue;
		project = control_project(*state);
		json_object_array_add(lists->stopped, json_new_text(project ?: *state));
	}
	if (control_used_slurm(control))
		(void)control_jobs(control, &queue);
	(void)control_forced_jobs(control, &queue);
	for (size_t i = 0; i < queue.n; i++)
		json_object_array_add(lists->jobs, control_show_job(&queue.v[i]));
	running_settle(began);
	jails = control_jails(control, ANSWER_TIMEOUT_MS);
	for (size_t i = 0; i < json_object_array_length(jails); i++)
		if (!running_is_silent(json_object_array_get_idx(jails, i)))
			json_object_array_add(
				lists->jails,
				control_show_jail(json_object_array_get_idx(jails, i)));
}

int status_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_json struct json_object *jails = json_object_new_array();
	auto_json struct json_object *jobs = json_object_new_array();
	auto_json struct json_object *stopped = json_object_new_array();
	auto_control struct control control = { 0 };
	char host[HOST_NAME_MAX + 1] = "";
	auto_buf struct buf out = { 0 };
	long long began = clock_ms();

	(void)gethostname(host, sizeof(host) - 1);
	json_add_int(report, "version", STATUS_VERSION);
	json_add_text(report, "host", host);
	json_object_object_add(report, "jails", json_object_get(jails));
	if (cli->inside && (cli->request.project || json_object_object_length(cli->extra))) {
		err_set(err, "inside a jail, --status shows that jail alone");
		return err_remedy(err, "leave out --project, --jail and --user");
	}
	if ((cli->inside ? add_this_jail(jails, host, err) :
			   control_open(&control, cli, !cli->request.project, err)) < 0)
		return -1;
	if (!cli->inside) {
		add_all(&control, &(struct lists){ jails, jobs, stopped }, began);
		json_object_object_add(report, "jobs", json_object_get(jobs));
		json_object_object_add(report, "stopped", json_object_get(stopped));
	}
	json_object_array_sort(jails, by_start);
	format_jails(&out, jails);
	format_jobs(&out, jobs);
	format_stopped(&out, stopped);
	if ((cli->json ? cli_print_json(report, err) : cli_print(&out, err)) < 0)
		return -1;
	return control.reported.n ? EXIT_SJAIL : 0;
}
