/* A report as text. Commands, paths, hosts and reasons are the jail's, so each is escaped. */
#include <time.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/report.h"
#include "policy/asked.h"
#include "run/checkpoint/change_report.h"
#include "run/hosts.h"

#define ROWS_SHOWN 5
#define TEXT_SHOWN 72
#define HOUR 3600.0

struct page {
	struct buf *out;
	struct json_object *report;
	bool all;
};

typedef void row_format(const struct page *page, struct json_object *item);

static size_t length_of(struct json_object *list)
{
	return list ? json_object_array_length(list) : 0;
}

static struct json_object *list_of(struct json_object *object, const char *key)
{
	return json_get(object, key, json_type_array);
}

static void add_count(struct buf *out, size_t count, const char *noun)
{
	if (count)
		buf_addf(out, "%zu %s%s", count, noun, count == 1 ? "" : "s");
	else
		buf_addf(out, "no %ss", noun);
}

static void add_text(const struct page *page, const char *text)
{
	size_t end = 0;
	auto_free char *shown = NULL;

	text = text ?: "?";
	for (size_t i = 0; text[end] && (page->all || i < TEXT_SHOWN); i++)
		end += text_utf8_length(text + end, strnlen(text + end, 4)) ?: 1;
	shown = xstrndup(text, end);
	text_escape(page->out, shown);
	buf_add_str(page->out, text[end] ? "..." : "");
}

static void add_path(const struct page *page, const char *path)
{
	const char *project = json_get_str(page->report, "project");

	if (path && path[0] == '/' && path_within(path, project) && path[strlen(project)])
		path += strlen(project) + 1;
	add_text(page, path);
}

/* Those that @comes_first picks are shown before the rest, so that no cut hides them. */
static void add_rows(const struct page *page, struct json_object *list, row_format *format,
		     bool (*comes_first)(struct json_object *item))
{
	size_t shown = 0;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < length_of(list) && (page->all || shown < ROWS_SHOWN); i++) {
			struct json_object *item = json_object_array_get_idx(list, i);

			if ((!comes_first || comes_first(item)) == pass)
				continue;
			buf_add_str(page->out, "  ");
			format(page, item);
			buf_add_char(page->out, '\n');
			shown++;
		}
	}
	if (shown < length_of(list))
		buf_addf(page->out, "  and %zu more, which -v shows\n", length_of(list) - shown);
}

static void add_outcome(const struct page *page)
{
	const char *state = json_get_str(page->report, "state");
	long long seconds = json_get_int(page->report, "seconds", 0);
	struct buf *out = page->out;

	add_text(page, path_base(json_get_str(page->report, "command")));
	if (streq(state, "lost")) {
		buf_add_str(out,
			    " left no record of its end: sjail was killed, or its host failed");
		return;
	}
	buf_add_str(out, streq(state, "running") ? " has been running for " : " ran for ");
	if (seconds >= 3600)
		buf_addf(out, "%lld h %lld min", seconds / 3600, seconds / 60 % 60);
	else if (seconds >= 60)
		buf_addf(out, "%lld min", seconds / 60);
	else
		buf_addf(out, "%lld s", seconds);
	if (streq(state, "stopped")) {
		buf_add_str(out, " and was ended by `sjail --stop`");
	} else if (json_get_str(page->report, "reason")) {
		buf_add_str(out, " and failed: ");
		add_text(page, json_get_str(page->report, "reason"));
	} else if (json_get_int(page->report, "signal", 0)) {
		buf_addf(out, " and was ended by signal %d",
			 (int)json_get_int(page->report, "signal", 0));
	} else if (streq(state, "ended")) {
		buf_addf(out, " and exited with status %d",
			 (int)json_get_int(page->report, "status", 0));
	}
}

static bool is_unknown(const struct page *page, const char *part)
{
	return json_get_str(json_get(page->report, "unknown", json_type_object), part);
}

static void add_file_counts(const struct page *page)
{
	struct json_object *files = json_get(page->report, "files", json_type_object);

	if (files)
		format_change_counts(page->out, files);
	else
		buf_add_str(page->out, is_unknown(page, "files") ? "unknown" : "no checkpoint");
}

static bool is_loss(struct json_object *change)
{
	return !streq(json_get_str(change, "change"), "added");
}

static void add_change(const struct page *page, struct json_object *change)
{
	buf_addf(page->out, "%-9s", json_get_str(change, "change"));
	add_text(page, json_get_str(change, "path"));
}

static void add_files(const struct page *page)
{
	struct json_object *files = json_get(page->report, "files", json_type_object);
	long long uncovered = json_get_int(files, "not_covered_count", 0);

	buf_add_str(page->out, "Files: ");
	add_file_counts(page);
	if (json_get_int(files, "total", 0))
		buf_add_str(page->out, " (`sjail --diff`, `sjail --undo`)");
	if (uncovered)
		buf_addf(page->out, "; %lld not covered", uncovered);
	buf_add_char(page->out, '\n');
	add_rows(page, list_of(files, "changes"), add_change, is_loss);
}

/* @used is one job, or their sum. */
static void add_use(struct buf *out, struct json_object *used)
{
	struct json_object *states = json_get(used, "states", json_type_object);
	bool several = json_object_object_length(states) > 1;
	const char *separator = "";

	json_object_object_foreach(states, state, count) {
		buf_add_str(out, separator);
		if (several || json_object_get_int64(count) > 1)
			buf_addf(out, "%s ", json_text(count));
		text_escape(out, state);
		if (json_get_int(used, "status", 0) && (!several || streq(state, "FAILED")))
			buf_addf(out, " (status %d)", (int)json_get_int(used, "status", 0));
		separator = ", ";
	}
	if (json_get_int(used, "cpu_seconds", -1) >= 0)
		buf_addf(out, ", %.2f CPU-hours",
			 (double)json_get_int(used, "cpu_seconds", 0) / HOUR);
	if (json_get_int(used, "gpu_seconds", 0) > 0)
		buf_addf(out, ", %.2f GPU-hours",
			 (double)json_get_int(used, "gpu_seconds", 0) / HOUR);
}

static void add_up(struct json_object *sum, struct json_object *part)
{
	json_object_object_foreach(part, key, value)
		if (json_object_is_type(value, json_type_int) && !streq(key, "status"))
			json_add_int(sum, key,
				     json_get_int(sum, key, 0) + json_object_get_int64(value));
}

static void add_job_counts(const struct page *page)
{
	struct json_object *jobs = list_of(page->report, "jobs"),
			   *states = json_object_new_object();
	auto_json struct json_object *sum = json_object_new_object();

	json_object_object_add(sum, "states", states);
	for (size_t i = 0; i < length_of(jobs); i++) {
		struct json_object *job = json_object_array_get_idx(jobs, i);

		add_up(sum, job);
		add_up(states, json_get(job, "states", json_type_object));
	}
	if (length_of(jobs))
		add_use(page->out, sum);
	else
		buf_add_str(page->out, is_unknown(page, "jobs") ? "unknown" : "none");
}

static bool is_not_done(struct json_object *job)
{
	struct json_object *states = json_get(job, "states", json_type_object);

	return json_object_object_length(states) > 1 || !json_get_int(states, "COMPLETED", 0);
}

static void add_job(const struct page *page, struct json_object *job)
{
	const char *out = json_get_str(job, "stdout"), *errors = json_get_str(job, "stderr");

	add_text(page, json_get_str(job, "job"));
	buf_add_str(page->out, ": ");
	add_use(page->out, job);
	if (out) {
		buf_add_str(page->out, "; log ");
		add_path(page, out);
	}
	if (errors && !streq(errors, out ?: "")) {
		buf_add_str(page->out, "; errors ");
		add_path(page, errors);
	}
	if (json_get_str(job, "command")) {
		buf_add_str(page->out, "\n    ");
		add_text(page, json_get_str(job, "command"));
	}
}

static void add_budget(const struct page *page)
{
	struct json_object *budget = list_of(page->report, "budget");

	for (size_t i = 0; i < length_of(budget); i++) {
		struct json_object *item = json_object_array_get_idx(budget, i);

		buf_addf(page->out, "%s%s of %lld %s%s", i ? ", " : "Budget left: ",
			 json_text(json_object_object_get(item, "left")),
			 (long long)json_get_int(item, "limit", 0), json_get_str(item, "key"),
			 i + 1 == length_of(budget) ? "\n" : "");
	}
}

static void add_host(const struct page *page, struct json_object *host)
{
	add_text(page, json_get_str(host, "target"));
	if (json_get_int(host, "count", 0) > 1)
		buf_addf(page->out, " (%lld times)", (long long)json_get_int(host, "count", 0));
	if (json_get_bool(host, "granted")) {
		buf_add_str(page->out, ": granted since");
	} else if (json_get_bool(host, "background")) {
		buf_add_str(page->out, ": the agent's own background traffic");
	} else if (json_get_str(host, "reason")) {
		buf_add_str(page->out, ": ");
		add_text(page, json_get_str(host, "reason"));
	}
}

static void add_request(const struct page *page, struct json_object *request)
{
	const char *real = json_get_str(request, "real");

	add_text(page, json_get_str(request, "id"));
	buf_add_str(page->out, ": ");
	asked_describe(page->out, request);
	if (real && !streq(real, json_get_str(request, "value"))) {
		buf_add_str(page->out, " (that leads to ");
		text_escape(page->out, real);
		buf_add_char(page->out, ')');
	}
	buf_add_str(page->out, ", because \"");
	add_text(page, json_get_str(request, "reason"));
	buf_add_char(page->out, '"');
}

static void add_protected(const struct page *page, struct json_object *file)
{
	const char *change = json_get_str(file, "change");

	add_path(page, json_get_str(file, "path"));
	if (json_get_str(file, "now")) {
		buf_add_str(page->out, ": set aside as ");
		add_path(page, json_get_str(file, "now"));
	} else if (streq(change, "mount-lost")) {
		buf_add_str(page->out, ": exposed for a time");
	} else if (streq(change, "git-config")) {
		buf_add_str(page->out, ": took harmless settings from the jail");
	} else {
		buf_add_str(page->out, ": ");
		add_text(page, change);
	}
}

static void add_section(const struct page *page, const char *title, struct json_object *list,
			row_format *format, bool (*comes_first)(struct json_object *item))
{
	if (length_of(list))
		buf_addf(page->out, "%s:\n", title);
	else
		buf_addf(page->out, "%s: %s\n", title,
			 list && !is_unknown(page, "log") ? "none" : "unknown");
	add_rows(page, list, format, comes_first);
}

void report_format(struct buf *out, struct json_object *report, bool all)
{
	struct json_object *hosts = json_get(report, "hosts", json_type_object);
	time_t started = (time_t)json_get_int(report, "started", 0);
	const struct page page = { out, report, all };
	struct tm parts = { 0 };
	char when[32];

	add_outcome(&page);
	buf_add_str(out, "\n  jail ");
	add_text(&page, json_get_str(report, "jail"));
	buf_add_str(out, " on ");
	add_text(&page, json_get_str(report, "host"));
	localtime_r(&started, &parts);
	buf_add(out, when, strftime(when, sizeof(when), ", from %F %H:%M, in ", &parts));
	text_escape(out, json_get_str(report, "project"));
	buf_add_char(out, '\n');
	add_files(&page);
	buf_add_str(out, "Jobs: ");
	add_job_counts(&page);
	buf_add_char(out, '\n');
	add_rows(&page, list_of(report, "jobs"), add_job, is_not_done);
	add_budget(&page);
	add_section(&page, "Hosts reached", list_of(hosts, "reached"), add_host, NULL);
	add_section(&page, "Hosts refused", list_of(hosts, "refused"), add_host, hosts_needs_user);
	if (json_get_int(hosts, "unlisted", 0))
		buf_add_str(out, "  `sjail --log` has yet more hosts\n");
	add_section(&page, "Open requests", list_of(report, "requests"), add_request, NULL);
	add_section(&page, "Protected files touched", list_of(report, "protected"), add_protected,
		    NULL);
	json_object_object_foreach(json_get(report, "unknown", json_type_object), part, cause) {
		buf_addf(out, "Incomplete (%s): ", part);
		text_escape(out, json_as_str(cause));
		buf_add_char(out, '\n');
	}
}

void report_format_brief(struct buf *out, struct json_object *report)
{
	struct json_object *hosts = json_get(report, "hosts", json_type_object);
	struct json_object *refused = list_of(hosts, "refused");
	const struct page page = { out, report, false };
	size_t refusals = 0;

	for (size_t i = 0; i < length_of(refused); i++)
		refusals += hosts_needs_user(json_object_array_get_idx(refused, i));
	buf_add_str(out, "sjail: ");
	add_outcome(&page);
	buf_add_str(out, "\nsjail: files: ");
	add_file_counts(&page);
	buf_add_str(out, "; jobs: ");
	add_job_counts(&page);
	buf_add_str(out, "\nsjail: ");
	add_count(out, length_of(list_of(hosts, "reached")), "host");
	buf_addf(out, " reached, %zu refused; ", refusals);
	add_count(out, length_of(list_of(report, "requests")), "open request");
	if (json_object_object_length(json_get(report, "unknown", json_type_object)))
		buf_add_str(out, "; some of this is incomplete");
	buf_add_str(out, "; more in `sjail --report`\n");
}
