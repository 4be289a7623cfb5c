#include "cli/log.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "policy/audit.h"
#include "policy/keys.h"
#include "policy/load.h"

#define NOTICE_BYTES_MAX (16 << 10) /* the end of each file */
#define FLUSH_BYTES (64 << 10)
#define JAIL_ID_LENGTH 12

struct notice {
	int64_t time;
	size_t position;
	struct json_object *record;
};

struct log {
	const struct cli *cli;
	int64_t since;
	struct notice *notices; /* oldest first */
	size_t notice_count, notices_shown;
	size_t rows;
	struct buf out;
	struct err *err;
	bool failed;
};

static int parse_since(const char *text, int64_t *since, struct err *err)
{
	static const char *const formats[] = { "%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M",
					       "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S" };
	static const int seconds[] = { 1, 60, 3600, 86400, 7 * 86400 };
	static const char units[] = "smhdw";
	size_t digits = strspn(text, "0123456789");
	auto_free char *number = xstrndup(text, digits);
	const char *unit = text[digits] && !text[digits + 1] ? strchr(units, text[digits]) : NULL;
	unsigned long long count;

	if (unit && text_to_uint(number, INT32_MAX, &count)) {
		*since = time(NULL) - (int64_t)count * seconds[unit - units];
		return 0;
	}
	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		struct tm tm = { .tm_isdst = -1 };
		const char *end = strptime(text, formats[i], &tm);

		if (end && !*end && digits == 4) {
			*since = mktime(&tm);
			return 0;
		}
	}
	err_set(err, "--since cannot be \"%s\"", text);
	return err_remedy(err,
			  "write an age such as 30m, 2h or 7d, or a time as YYYY-MM-DD [HH:MM]");
}

/* Any member, as text; "" if it is absent. */
static const char *member_text(struct json_object *record, const char *key)
{
	struct json_object *value = NULL;

	json_object_object_get_ex(record, key, &value);
	return !value ? "" : json_as_str(value) ? json_as_str(value) : json_text(value);
}

/* "12" is also 12_3, 12.0 and 12+1, alone or in a list. */
static bool names_job(struct json_object *record, const char *wanted)
{
	auto_strv struct strv ids = { 0 };

	strv_split(&ids, member_text(record, "job"), "[\", ]");
	strv_split(&ids, member_text(record, "jobs"), "[\", ]");
	strv_each(id, &ids)
		if (starts_with(*id, wanted) && strchr("_.+", (*id)[strlen(wanted)]))
			return true;
	return false;
}

static bool is_wanted(const struct cli *cli, struct json_object *record)
{
	const char *event = json_get_str(cli->extra, "event"),
		   *jail = json_get_str(cli->extra, "jail");
	const char *job = json_get_str(cli->extra, "job");

	return (!event || streq(member_text(record, "event"), event)) &&
	       (!jail || starts_with(member_text(record, "jail"), jail)) &&
	       (!job || names_job(record, job)) &&
	       (!json_get_bool(cli->extra, "denied") ||
		streq(member_text(record, "verdict"), "refused"));
}

/* A plain word as it is, and all else as JSON, so that no value can pass for another column. */
static void add_value(struct buf *out, struct json_object *value)
{
	const char *text = json_as_str(value);
	bool plain = text && *text;

	for (const char *c = text; plain && *c; c++)
		plain = *c > ' ' && *c < 0x7f && *c != '"' && *c != '=';
	if (plain)
		buf_add_str(out, text);
	else
		audit_format(out, value);
}

static void add_cell(struct buf *out, struct json_object *record, const char *key, size_t width)
{
	struct json_object *value = NULL;
	size_t start = out->len;

	if (json_object_object_get_ex(record, key, &value))
		add_value(out, value);
	else
		buf_add_char(out, '-');
	do
		buf_add_char(out, ' ');
	while (out->len - start <= width);
}

static void add_row(struct buf *out, struct json_object *record)
{
	static const char *const columns[] = { "version", "time",    "node", "jail",
					       "event",	  "verdict", NULL };
	time_t when = (time_t)audit_time(record);
	const char *separator = "";
	struct tm tm = { 0 };
	char stamp[32];

	localtime_r(&when, &tm);
	buf_add(out, stamp, strftime(stamp, sizeof(stamp), "%F %T ", &tm));
	add_cell(out, record, "node", 10);
	add_cell(out, record, "jail", JAIL_ID_LENGTH);
	add_cell(out, record, "event", 10);
	add_cell(out, record, "verdict", 7);
	json_object_object_foreach(record, key, value) {
		if (text_matches(key, columns))
			continue;
		buf_add_str(out, separator);
		text_escape(out, key);
		buf_add_char(out, '=');
		add_value(out, value);
		separator = " ";
	}
}

static bool show(struct log *log, struct json_object *record)
{
	if (log->failed || !is_wanted(log->cli, record))
		return !log->failed;
	if (!log->rows++ && !log->cli->json)
		buf_addf(&log->out, "%-19s %-10s %-12s %-10s %-7s DETAILS\n", "TIME", "NODE",
			 "JAIL", "EVENT", "VERDICT");
	if (log->cli->json)
		audit_format(&log->out, record);
	else
		add_row(&log->out, record);
	buf_add_char(&log->out, '\n');
	if (log->out.len > FLUSH_BYTES) {
		log->failed = cli_print(&log->out, log->err) < 0;
		buf_free(&log->out);
	}
	return !log->failed;
}

static void show_notices_before(struct log *log, int64_t time)
{
	while (log->notices_shown < log->notice_count &&
	       log->notices[log->notices_shown].time < time)
		show(log, log->notices[log->notices_shown++].record);
}

static bool visit(struct json_object *record, void *context)
{
	show_notices_before(context, audit_time(record));
	return show(context, record);
}

/* @path is DAY/JAILID-NONCE/out.JOB in the ledger. */
static void read_notices(struct log *log, const char *path)
{
	auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	auto_free char *entry = path_parent(path);
	auto_free char *jail = xasprintf("%.*s", JAIL_ID_LENGTH, path_base(entry));
	auto_strv struct strv lines = { 0 };
	char text[NOTICE_BYTES_MAX + 1] = "", stamp[32];
	struct stat st;
	struct tm tm;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_mtime < log->since ||
	    pread(fd, text, NOTICE_BYTES_MAX,
		  st.st_size > NOTICE_BYTES_MAX ? st.st_size - NOTICE_BYTES_MAX : 0) <= 0 ||
	    !gmtime_r(&st.st_mtime, &tm) || !strftime(stamp, sizeof(stamp), "%FT%T.000000Z", &tm))
		return;
	strv_split(&lines, text, "\n");
	strv_each(line, &lines) {
		struct json_object *record = json_object_new_object();
		struct notice *notice = ARRAY_PUSH(log->notices, log->notice_count);

		json_add_int(record, "version", AUDIT_VERSION);
		json_add_str(record, "time", stamp);
		json_add_text(record, "jail", jail);
		json_add_str(record, "event", "notice");
		json_add_text(record, "job", path_base(path) + strlen("out."));
		json_add_text(record, "text", *line);
		*notice = (struct notice){ st.st_mtime, log->notice_count, record };
	}
}

static int by_time(const void *left, const void *right)
{
	const struct notice *a = left, *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->position < b->position ? -1 : 1;
}

static void find_notices(struct log *log, const struct policy *policy)
{
	static const char *const files[] = { "out", "err" };
	auto_buf struct buf literal = { 0 };

	for (const char *c = policy->project_state; *c; c++)
		buf_addf(&literal, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		auto_free char *pattern =
			xasprintf("%s/jobs/*/*/%s.*", buf_str(&literal), files[i]);
		glob_t found = { 0 };

		if (glob(pattern, 0, NULL, &found) == 0)
			for (size_t j = 0; j < found.gl_pathc; j++)
				read_notices(log, found.gl_pathv[j]);
		globfree(&found);
	}
	if (log->notice_count)
		qsort(log->notices, log->notice_count, sizeof(*log->notices), by_time);
}

static void log_free(struct log *log)
{
	for (size_t i = 0; i < log->notice_count; i++)
		json_object_put(log->notices[i].record);
	free(log->notices);
	buf_free(&log->out);
}

int log_command(const struct cli *cli, struct err *err)
{
	__attribute__((cleanup(log_free))) struct log log = { .cli = cli, .err = err };
	const char *since = json_get_str(cli->extra, "since");
	auto_policy struct policy policy = { 0 };

	if (check_outside_jail(cli, err) < 0 ||
	    (since && parse_since(since, &log.since, err) < 0) ||
	    policy_load_state(&policy, &cli->request, err) < 0)
		return -1;
	if (access(policy.project_state, F_OK) < 0 && errno == ENOENT) {
		err_set(err, "no jail has run in %s", policy.project);
		return err_remedy(err,
				  "name the project with -C DIR; `sjail --list-state` lists them");
	}
	find_notices(&log, &policy);
	if (audit_read(&policy, log.since, visit, &log, err) < 0)
		return -1;
	show_notices_before(&log, INT64_MAX);
	return log.failed ? -1 : cli_print(&log.out, err);
}
