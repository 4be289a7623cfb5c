/*
 * NFS has no atomic append between hosts, so each host has files of its own: DAY.HOST.PART.jsonl.
 * On one host, the kernel keeps single appending writes apart. What every job records would make a
 * file for each node, so that goes to a common file, by turns, whenever a turn can be had.
 */
#include "policy/audit.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "base/turn.h"
#include "policy/audit_syslog.h"
#include "policy/state_call.h"
#include "policy/state_place.h"

#define FIELDS_BYTES_MAX (32 << 10)
#define LINE_BYTES_MAX (8 * FIELDS_BYTES_MAX) /* an escape takes up to six bytes for one */
#define SYSLOG_BYTES_MAX (4 << 10) /* daemons cut longer messages, and the rest is no JSON */
#define VALUE_BYTES_CUT 512	   /* of each value, once a record is too long */
#define PART_BYTES_MAX (8 << 20)
#define DAY_LENGTH 10 /* 2031-01-31 */
#define DAY_SECONDS 86400
#define SUFFIX ".jsonl"
#define COMMON_HOST "_jobs" /* no host's name has an underscore */
#define TURN_FORMAT "%s/%.*s.turn"

enum {
	ANYWAY = 1,
	COMMON = 2,
	BOUNDED = 4
};

/* A record on its way to a file. */
struct entry {
	const struct policy *policy;
	char *stamp, *host, *text;
	bool common;
	int result;
	struct err err;
};

/* UTC, in a form that sorts as text. */
static char *format_time(int64_t seconds, long nanoseconds)
{
	time_t when = seconds < 0 ? 0 : (time_t)seconds;
	struct tm tm = { 0 };

	gmtime_r(&when, &tm);
	return xasprintf("%04d-%02d-%02dT%02d:%02d:%02d.%06ldZ", tm.tm_year + 1900, tm.tm_mon + 1,
			 tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec, nanoseconds / 1000);
}

int64_t audit_time(struct json_object *record)
{
	const char *text = json_get_str(record, "time");
	struct tm tm = { 0 };

	return text && strptime(text, "%Y-%m-%dT%H:%M:%S", &tm) ? timegm(&tm) : -1;
}

void audit_format(struct buf *out, struct json_object *value)
{
	const char *text = json_text(value);

	for (size_t left = strlen(text); left;) {
		size_t length = text_utf8_length(text, left);
		unsigned int code = length ? text_misleading_code(text, length) : 0xfffd;

		if (code)
			buf_addf(out, "\\u%04x", code);
		else
			buf_add(out, text, length);
		text += length ? length : 1;
		left -= length ? length : 1;
	}
}

static int is_log(const struct dirent *entry)
{
	return isdigit((unsigned char)entry->d_name[0]) && strlen(entry->d_name) > DAY_LENGTH &&
	       ends_with(entry->d_name, SUFFIX);
}

static int list_logs(const char *directory, struct strv *names)
{
	auto_fd int dir = file_open_nolinks(AT_FDCWD, directory, O_PATH | O_DIRECTORY, 0);
	struct dirent **entries = NULL;
	int count = dir < 0 ? -1 : scandirat(dir, ".", &entries, is_log, versionsort);

	for (int i = 0; i < count; i++) {
		strv_push(names, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return count;
}

/* By age alone: a limit on size would let a jail push its own traces out. */
static void remove_expired(const struct policy *policy, const char *directory)
{
	auto_free char *oldest = format_time(time(NULL) - policy->audit.keep_days * DAY_SECONDS, 0);
	auto_strv struct strv names = { 0 };

	if (policy->audit.keep_days < 0 || list_logs(directory, &names) < 0)
		return;
	strv_each(name, &names) {
		auto_free char *path = path_join(directory, *name);
		auto_free char *turn = xasprintf(TURN_FORMAT, directory, DAY_LENGTH, *name);

		if (strncmp(*name, oldest, DAY_LENGTH) < 0 && unlink(path) == 0)
			turn_give_back(turn);
	}
}

/*
 * A process's first record also puts the jail's writable trees on record. Later ones skip that:
 * they are on the path of each connection, and each look-up is a round trip on NFS.
 */
static char *find_directory(const struct policy *policy, struct err *err)
{
	static atomic_bool made;
	char *directory = path_join(policy->project_state, "audit");

	if (!made || access(directory, F_OK) < 0) {
		str_replace(&directory, policy_state_subdir(policy, "audit", err));
		made = directory != NULL;
	}
	return directory;
}

static int cannot_append(const struct policy *policy, const char *verb, const char *path,
			 struct err *err)
{
	err_errno(err, "cannot %s the audit log %s", verb, path);
	if (err->errnum == EROFS)
		return state_advise_move(policy, err);
	return err_remedy(err, "check your quota, or set state_dir to a place with room");
}

static off_t size_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) < 0 ? -1 : st.st_size;
}

static int append(struct entry *entry, const char *directory, bool common)
{
	for (unsigned int part = 0;; part++) {
		auto_free char *path =
			xasprintf("%s/%.*s.%s.%u" SUFFIX, directory, DAY_LENGTH, entry->stamp,
				  common ? COMMON_HOST : entry->host, part);
		auto_fd int fd =
			open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		off_t size = fd < 0 ? -1 : common ? turn_file_size(fd) : size_of(fd);
		auto_free char *line = NULL;
		char last = '\n';

		if (size < 0)
			return cannot_append(entry->policy, "open", path, &entry->err);
		if (size >= PART_BYTES_MAX)
			continue;
		if (!size)
			remove_expired(entry->policy, directory);
		else if (pread(fd, &last, 1, size - 1) != 1)
			last = '\n';
		/* A line that a full disk cut short must not take this one with it. */
		line = xasprintf("%s%s\n", last == '\n' ? "" : "\n", entry->text);
		errno = ENOSPC;
		if (write(fd, line, strlen(line)) == (ssize_t)strlen(line) &&
		    close(take_fd(&fd)) == 0)
			return 0;
		return cannot_append(entry->policy, "write", path, &entry->err);
	}
}

static void store(void *context)
{
	struct entry *entry = context;
	auto_free char *directory = find_directory(entry->policy, &entry->err);
	auto_free char *turn = NULL;
	bool common;

	entry->result = -1;
	if (!directory)
		return;
	turn = xasprintf(TURN_FORMAT, directory, DAY_LENGTH, entry->stamp);
	common = entry->common && turn_take(turn);
	entry->result = append(entry, directory, common);
	if (common)
		turn_give_back(turn);
}

static void entry_free(void *context)
{
	struct entry *entry = context;

	free(entry->stamp);
	free(entry->host);
	free(entry->text);
	free(entry);
}

/* Takes @entry. */
static int store_entry(struct entry *entry, bool bounded, struct err *err)
{
	int result;

	if (!bounded)
		store(entry);
	else if (state_call(entry->policy, store, entry_free, entry, err) < 0)
		return err_prefix(err, "cannot write the audit log");
	result = entry->result;
	if (result < 0)
		*err = entry->err;
	entry_free(entry);
	return result;
}

static void add_fields(struct json_object *record, struct json_object *fields, size_t limit)
{
	bool cut = strlen(json_text(fields)) > limit;

	json_object_object_foreach(fields, name, value) {
		const char *text = !cut || !value ? "" : json_as_str(value) ?: json_text(value);
		auto_free char *renamed = NULL, *start = NULL;
		const char *key = name;

		/* The members that say who and when cannot be replaced. */
		if (json_object_object_get_ex(record, name, NULL))
			key = renamed = xasprintf("%s_", name);
		if (strlen(text) > VALUE_BYTES_CUT) {
			start = xasprintf("%.*s...", VALUE_BYTES_CUT, text);
			json_add_text(record, key, start);
		} else {
			json_object_object_add(record, key, json_object_get(value));
		}
	}
	if (cut)
		json_add_bool(record, "truncated", true);
}

struct heading {
	const char *time, *node, *event;
};

/* Syslog mixes the records of all users and projects, so there each says whose it is. */
static char *format_record(const struct policy *policy, const struct heading *heading,
			   struct json_object *fields, bool for_syslog)
{
	auto_json struct json_object *record = json_object_new_object();
	struct buf line = { 0 };

	json_add_int(record, "version", AUDIT_VERSION);
	json_add_text(record, "time", heading->time);
	json_add_text(record, "node", heading->node);
	json_add_text(record, "jail", policy->jail_id);
	json_add_text(record, "event", heading->event);
	if (for_syslog) {
		json_add_text(record, "user", policy->user);
		json_add_text(record, "real_project", policy->real_project);
	}
	if (fields)
		add_fields(record, fields, for_syslog ? SYSLOG_BYTES_MAX : FIELDS_BYTES_MAX);
	audit_format(&line, record);
	return buf_take(&line);
}

static int write_record(const struct policy *policy, const char *event, struct json_object *fields,
			unsigned int how, struct err *err)
{
	int sent = 0;
	auto_free char *stamp = NULL;
	struct entry *entry;
	struct heading heading;
	struct timespec now;
	struct utsname host;

	if (clock_gettime(CLOCK_REALTIME, &now) < 0 || uname(&host) < 0)
		return err_errno(err, "cannot get the time and this host's name");
	stamp = format_time(now.tv_sec, now.tv_nsec);
	heading = (struct heading){ stamp, host.nodename, event };
	if (policy->audit.syslog) {
		auto_free char *message = format_record(policy, &heading, fields, true);

		sent = audit_syslog_send(message, err);
		if (sent < 0 && !(how & ANYWAY))
			return -1;
	}
	entry = xcalloc(1, sizeof(*entry));
	entry->policy = policy;
	entry->common = how & COMMON;
	entry->text = format_record(policy, &heading, fields, false);
	entry->stamp = take_ptr(&stamp);
	for (char *slash; (slash = strchr(host.nodename, '/'));)
		*slash = '_';
	entry->host = xstrdup(host.nodename);
	return store_entry(entry, how & BOUNDED, err) < 0 ? -1 : sent;
}

int audit_write(const struct policy *policy, const char *event, struct json_object *fields,
		struct err *err)
{
	return write_record(policy, event, fields, 0, err);
}

int audit_write_bounded(const struct policy *policy, const char *event, struct json_object *fields,
			struct err *err)
{
	return write_record(policy, event, fields, BOUNDED, err);
}

int audit_write_job(const struct policy *policy, const char *event, struct json_object *fields,
		    bool anyway, struct err *err)
{
	return write_record(policy, event, fields, COMMON | (anyway ? ANYWAY : 0), err);
}

int audit_write_anyway(const struct policy *policy, const char *event, struct json_object *fields,
		       struct err *err)
{
	return write_record(policy, event, fields, ANYWAY, err);
}

/* One file in a merge. It is open only to refill: a day can have more files than descriptors. */
struct reader {
	char *path;
	off_t offset;
	struct buf pending;
	struct json_object *record; /* the next, or NULL at the end */
};

static int refill(struct reader *reader, struct err *err)
{
	auto_fd int fd =
		file_open_nolinks(AT_FDCWD, reader->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	const size_t size = 16 << 10;
	ssize_t got =
		fd < 0 ? -1 : pread(fd, buf_reserve(&reader->pending, size), size, reader->offset);

	if (got < 0)
		return errno == ENOENT ? 0 : err_errno(err, "cannot read %s", reader->path);
	buf_commit(&reader->pending, (size_t)got);
	reader->offset += got;
	return got > 0;
}

static int advance(struct reader *reader, struct err *err)
{
	json_object_put(take_ptr(&reader->record));
	for (;;) {
		const char *start = buf_str(&reader->pending);
		const char *end = memchr(start, '\n', reader->pending.len);
		auto_json struct json_object *record = NULL;
		struct err ignored;
		int more;

		if (!end) {
			if (reader->pending.len > LINE_BYTES_MAX)
				buf_free(&reader->pending);
			more = refill(reader, err);
			if (more <= 0)
				return more;
			continue;
		}
		record = json_parse(start, (size_t)(end - start), &ignored);
		buf_consume(&reader->pending, (size_t)(end - start) + 1);
		if (json_get_int(record, "version", 0) == AUDIT_VERSION &&
		    audit_time(record) >= 0 && json_get_str(record, "event")) {
			reader->record = take_ptr(&record);
			return 0;
		}
	}
}

/* Returns 1 once the day is done, 0 if the visitor has had enough, or -1. */
static int merge_day(struct reader *readers, size_t count, int64_t since,
		     bool (*visit)(struct json_object *record, void *context), void *context,
		     struct err *err)
{
	for (size_t i = 0; i < count; i++)
		if (advance(&readers[i], err) < 0)
			return -1;
	for (;;) {
		struct reader *first = NULL;

		for (struct reader *reader = readers; reader < readers + count; reader++)
			if (reader->record &&
			    (!first || strcmp(json_get_str(reader->record, "time"),
					      json_get_str(first->record, "time")) < 0))
				first = reader;
		if (!first)
			return 1;
		if (audit_time(first->record) >= since && !visit(first->record, context))
			return 0;
		if (advance(first, err) < 0)
			return -1;
	}
}

int audit_read(const struct policy *policy, int64_t since,
	       bool (*visit)(struct json_object *record, void *context), void *context,
	       struct err *err)
{
	auto_free char *directory = path_join(policy->project_state, "audit");
	auto_free char *first_day = format_time(since, 0);
	auto_strv struct strv names = { 0 };
	int result = 1;

	if (list_logs(directory, &names) < 0)
		return errno == ENOENT ? 0 : err_errno(err, "cannot read %s", directory);
	for (size_t at = 0; at < names.n && result > 0;) {
		auto_free struct reader *readers = NULL;
		const char *day = names.v[at];
		size_t count = 0;

		for (; at < names.n && strncmp(names.v[at], day, DAY_LENGTH) == 0; at++)
			ARRAY_PUSH(readers, count)->path = path_join(directory, names.v[at]);
		if (strncmp(day, first_day, DAY_LENGTH) >= 0)
			result = merge_day(readers, count, since, visit, context, err);
		for (size_t i = 0; i < count; i++) {
			free(readers[i].path);
			buf_free(&readers[i].pending);
			json_object_put(readers[i].record);
		}
	}
	return result < 0 ? -1 : 0;
}
