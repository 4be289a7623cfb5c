#include "cli/log.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "cli/enclosing.h"
#include "cli/log_fold.h"
#include "cli/log_user.h"
#include "job/early_end.h"
#include "policy/audit.h"
#include "policy/keys.h"
#include "policy/load.h"
#include "policy/state.h"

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
	const char *project;	/* added to each record, where those of several are shown */
	struct notice *notices; /* oldest first */
	size_t notice_count, notices_shown;
	struct log_fold *fold; /* or NULL, to show each record */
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
	if (log->fold && !log_fold_show(log->fold, record))
		return true;
	json_add_text(record, "real_project", log->project);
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

static void add_notice(struct log *log, const char *entry, const char *job, time_t when,
		       const char *text)
{
	auto_free char *jail = xasprintf("%.*s", JAIL_ID_LENGTH, path_base(entry));
	struct json_object *record;
	struct notice *notice;
	char stamp[32];
	struct tm tm;

	if (when < log->since || !gmtime_r(&when, &tm) ||
	    !strftime(stamp, sizeof(stamp), "%FT%T.000000Z", &tm))
		return;
	record = json_object_new_object();
	json_add_int(record, "version", AUDIT_VERSION);
	json_add_str(record, "time", stamp);
	json_add_text(record, "jail", jail);
	json_add_str(record, "event", "notice");
	json_add_text(record, "job", job);
	json_add_text(record, "text", text);
	notice = ARRAY_PUSH(log->notices, log->notice_count);
	*notice = (struct notice){ when, log->notice_count, record };
}

/* @path is DAY/JAILID-NONCE/out.JOB in the ledger. */
static void read_notices(struct log *log, const char *path)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	auto_free char *entry = path_parent(path);
	auto_strv struct strv lines = { 0 };
	char text[NOTICE_BYTES_MAX + 1] = "";
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_mtime < log->since ||
	    pread(fd, text, NOTICE_BYTES_MAX,
		  st.st_size > NOTICE_BYTES_MAX ? st.st_size - NOTICE_BYTES_MAX : 0) <= 0)
		return;
	strv_split(&lines, text, "\n");
	strv_each(line, &lines)
		add_notice(log, entry, path_base(path) + strlen("out."), st.st_mtime, *line);
}

/* A job whose node could not write the state has left its trace only with Slurm. */
static void find_silent_jobs(struct log *log, struct policy *policy)
{
	__attribute__((cleanup(early_ends_free))) struct early_ends ends = { 0 };
	struct err cause = { 0 };

	if (clients_find(policy, log->cli->request.env, &cause) < 0 || !policy->slurm.enabled)
		return;
	clients_check_env(policy);
	early_ends_ask_accounting(&ends, policy);
	for (size_t i = 0; i < ends.n; i++) {
		const struct early_end *job = &ends.v[i];
		auto_free char *id = xasprintf("%u", job->id), *text = NULL;
		auto_buf struct buf words = { 0 };

		/* One that the user was told of has an "end" record. */
		if (!early_end_is_silent(job) || early_end_was_told(job) ||
		    early_end_words(job, policy, &words, &cause) == 0)
			continue;
		text = xasprintf("%s; fix: %s", cause.cause, cause.remedy);
		add_notice(log, job->entry, id, (time_t)job->start, text);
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

static void drop_notices(struct log *log)
{
	for (size_t i = 0; i < log->notice_count; i++)
		json_object_put(log->notices[i].record);
	free(take_ptr(&log->notices));
	log->notice_count = log->notices_shown = 0;
}

static void log_free(struct log *log)
{
	drop_notices(log);
	buf_free(&log->out);
}

static int show_project(struct log *log, const struct policy *policy, struct err *err)
{
	int result;

	find_notices(log, policy);
	result = audit_read(policy, log->since, visit, log, err);
	show_notices_before(log, INT64_MAX);
	drop_notices(log);
	return result;
}

/* Whoever names a kind of record, or another user, or wants JSON, gets each record. */
static int show_own_project(struct log *log, const struct policy *policy, struct err *err)
{
	static const char *const selectors[] = { "event", "job", "denied", "user" };
	auto_log_fold struct log_fold fold = { 0 };
	bool each = log->cli->json || log->cli->verbose;
	int result;

	for (size_t i = 0; i < ARRAY_LEN(selectors); i++)
		each |= json_object_object_get_ex(log->cli->extra, selectors[i], NULL);
	if (!each && audit_read(policy, log->since, log_fold_count, &fold, err) < 0)
		return -1;
	log->fold = each ? NULL : &fold;
	result = show_project(log, policy, err);
	log->fold = NULL;
	if (fold.left_out)
		buf_addf(&log->out, "%zu repeated or routine records are left out; -v shows all\n",
			 fold.left_out);
	return result;
}

/* A project that cannot be read does not hide the others. Returns the exit status. */
static int show_all_projects(struct log *log, struct policy *policy)
{
	auto_strv struct strv directories = { 0 };
	struct err fault = { 0 };
	int status = 0;

	if (log_user_projects(policy, &directories, &fault) < 0) {
		err_report(STDERR_FILENO, "sjail", &fault);
		status = EXIT_SJAIL;
	}
	strv_each(directory, &directories) {
		auto_free char *record = path_join(*directory, STATE_OWNER_FILE);
		auto_free char *project = state_read_record(record);

		str_replace(&policy->project_state, xstrdup(*directory));
		log->project = project ? project : "unknown";
		if (show_project(log, policy, &fault) < 0) {
			err_report(STDERR_FILENO, "sjail", &fault);
			status = EXIT_SJAIL;
		}
		log->project = NULL;
	}
	return status;
}

int log_command(const struct cli *cli, struct err *err)
{
	__attribute__((cleanup(log_free))) struct log log = { .cli = cli, .err = err };
	const char *since = json_get_str(cli->extra, "since");
	const char *user = json_get_str(cli->extra, "user");
	auto_free char *project = user ? NULL : enclosing_project(cli);
	struct policy_request request = cli->request;
	auto_policy struct policy policy = { 0 };
	int status;

	if (project)
		request.project = project;
	if (check_outside_jail(cli, err) < 0 ||
	    (since && parse_since(since, &log.since, err) < 0) ||
	    (user ? log_user_become(cli, user, &policy, err) :
		    policy_load_state(&policy, &request, err)) < 0)
		return -1;
	if (!user)
		find_silent_jobs(&log, &policy);
	if (user && !cli->request.project) {
		status = show_all_projects(&log, &policy);
	} else if (!log.notice_count && access(policy.project_state, F_OK) < 0 && errno == ENOENT) {
		err_set(err, "no jail has run in %s", policy.project);
		return err_remedy(err,
				  "name the project with -C DIR; `sjail --list-state` lists them");
	} else {
		status = show_own_project(&log, &policy, err);
	}
	return status < 0 || log.failed || cli_print(&log.out, err) < 0 ? -1 : status;
}
