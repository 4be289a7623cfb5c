/*
 * Writers never share a file: mkdir(2) makes an entry, and a rename publishes each file. Both are
 * atomic on NFS, so there is no lock to go stale.
 */
#include "job/ledger.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "job/stop_mark.h"

#define DAY_SECONDS 86400
#define DAY_LENGTH 8 /* YYYYMMDD, in UTC */
#define JAIL_ID_LENGTH 12
#define NONCE_LENGTH 16
#define NAME_LENGTH (JAIL_ID_LENGTH + 1 + NONCE_LENGTH)
#define ARCHIVE_SUFFIX ".json"
#define CLAIM_SUFFIX ".tidied"

static const struct {
	const char *key;
	size_t offset;
} strings[] = {
	{ "client", offsetof(struct ledger_record, client) },
	{ "command", offsetof(struct ledger_record, command) },
	{ "work_dir", offsetof(struct ledger_record, work_dir) },
	{ "stdin", offsetof(struct ledger_record, std_in) },
	{ "stdout", offsetof(struct ledger_record, std_out) },
	{ "stderr", offsetof(struct ledger_record, std_err) },
	{ "submit_line", offsetof(struct ledger_record, submit_line) },
	{ "cluster", offsetof(struct ledger_record, cluster) },
};

static char **string_slot(const struct ledger_record *record, size_t index)
{
	return (char **)((const char *)record + strings[index].offset);
}

void ledger_record_free(struct ledger_record *record)
{
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		str_replace(string_slot(record, i), NULL);
}

static struct json_object *record_to_json(const struct ledger_record *record)
{
	struct json_object *stored = json_object_new_object();

	json_add_int(stored, "version", LEDGER_VERSION);
	json_add_int(stored, "time", record->time);
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		json_add_str(stored, strings[i].key, *string_slot(record, i));
	return stored;
}

int ledger_record_parse(struct ledger_record *record, struct json_object *stored, struct err *err)
{
	if (json_get_int(stored, "version", 0) != LEDGER_VERSION)
		return err_set(err, "the job's record is missing, or is not of version %d",
			       LEDGER_VERSION);
	record->time = json_get_int(stored, "time", 0);
	for (size_t i = 0; i < ARRAY_LEN(strings); i++)
		*string_slot(record, i) = xstrdup(json_get_str(stored, strings[i].key));
	return 0;
}

static char *day_name(int64_t seconds)
{
	time_t when = (time_t)seconds;
	struct tm tm = { 0 };

	gmtime_r(&when, &tm);
	return xasprintf("%04d%02d%02d", tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday);
}

static int fill_entry(const char *entry, const struct ledger_record *record, struct err *err)
{
	auto_json struct json_object *stored = record_to_json(record);
	auto_fd int dir = open(entry, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const char *text = json_text(stored);

	if (strlen(text) > LEDGER_FILE_MAX) {
		err_set(err, "the command line is too long to record");
		return err_remedy(err, "put the arguments in a script");
	}
	if (dir < 0 || file_replace(dir, LEDGER_RECORD, text, strlen(text), 0600) < 0 ||
	    (record->std_in && symlinkat("/dev/null", dir, LEDGER_STDIN) < 0)) {
		err_errno(err, "cannot record the job in %s", entry);
		return err_remedy(err, "free some space there, or set state_dir to another place");
	}
	return 0;
}

char *ledger_add(const struct policy *policy, const struct ledger_record *record, struct err *err)
{
	auto_free char *day = day_name(time(NULL));
	auto_free char *nonce = text_random_hex(NONCE_LENGTH / 2);
	auto_free char *parent = xasprintf("%s/jobs/%s", policy->project_state, day);
	auto_free char *entry = xasprintf("%s/%s-%s", parent, policy->jail_id, nonce);
	int made = mkdir(entry, 0700);

	if (made < 0 && errno == ENOENT && file_make_dirs(parent, 0700) == 0)
		made = mkdir(entry, 0700);
	/* The name is random, so EEXIST is NFS answering a retransmission of our own call. */
	if (made < 0 && errno != EEXIST) {
		err_errno(err, "cannot record the job in %s", parent);
		err_remedy(err, "free some space there, or set state_dir to another place");
		return NULL;
	}
	if (fill_entry(entry, record, err) < 0) {
		ledger_remove(entry);
		return NULL;
	}
	return take_ptr(&entry);
}

void ledger_remove(const char *entry)
{
	auto_free char *parent = path_parent(entry);
	auto_fd int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir >= 0)
		file_remove_tree(dir, path_base(entry));
}

static struct json_object *read_json(const char *path, size_t limit, struct err *err)
{
	auto_buf struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, &text, limit) < 0) {
		err_errno(err, "cannot read %s", path);
		return NULL;
	}
	return json_parse(buf_str(&text), text.len, err);
}

static struct json_object *read_stored(const char *entry, struct err *err)
{
	auto_free char *path = path_join(entry, LEDGER_RECORD);

	return read_json(path, LEDGER_FILE_MAX, err);
}

static int read_archived(const char *entry, struct ledger_record *record, struct err *err)
{
	/* Reports list jobs in order of age, so the last day read is nearly always the next. */
	static struct json_object *archive;
	static char *archive_path;
	auto_free char *day = path_parent(entry);
	auto_free char *path = xasprintf("%s" ARCHIVE_SUFFIX, day);

	if (!archive || !streq(archive_path, path) ||
	    !json_get(archive, path_base(entry), json_type_object)) {
		struct json_object *next = read_json(path, LEDGER_ARCHIVE_MAX, err);

		if (!next)
			return -1;
		json_object_put(archive);
		archive = next;
		str_replace(&archive_path, take_ptr(&path));
	}
	return ledger_record_parse(record, json_get(archive, path_base(entry), json_type_object),
				   err);
}

int ledger_read(const char *work_dir, struct ledger_record *record, struct err *err)
{
	auto_json struct json_object *stored = read_stored(work_dir, err);

	if (stored)
		return ledger_record_parse(record, stored, err);
	return err->errnum == ENOENT ? read_archived(work_dir, record, err) : -1;
}

struct cursor {
	const char *at, *end;
};

static bool skip_text(struct cursor *cursor, const char *text)
{
	size_t len = strlen(text);

	if ((size_t)(cursor->end - cursor->at) < len || memcmp(cursor->at, text, len) != 0)
		return false;
	cursor->at += len;
	return true;
}

static bool skip_hex(struct cursor *cursor, size_t count)
{
	for (; count; count--, cursor->at++)
		if (cursor->at == cursor->end || !*cursor->at ||
		    !strchr("0123456789abcdef", *cursor->at))
			return false;
	return true;
}

static bool skip_project(struct cursor *cursor)
{
	const char *slash = memchr(cursor->at, '/', (size_t)(cursor->end - cursor->at));

	if (!slash || slash == cursor->at || *cursor->at == '.')
		return false;
	cursor->at = slash;
	return true;
}

size_t ledger_entry_length(const struct policy *policy, const char *text, size_t len)
{
	struct cursor cursor = { text, text + len };

	if (skip_text(&cursor, policy->state_dir) && skip_text(&cursor, "/projects/") &&
	    skip_project(&cursor) && skip_text(&cursor, "/jobs/") &&
	    skip_hex(&cursor, DAY_LENGTH) && skip_text(&cursor, "/") &&
	    skip_hex(&cursor, JAIL_ID_LENGTH) && skip_text(&cursor, "-") &&
	    skip_hex(&cursor, NONCE_LENGTH))
		return (size_t)(cursor.at - text);
	return 0;
}

enum ledger_owner ledger_owner(const struct policy *policy, const char *work_dir)
{
	size_t len = work_dir ? strlen(work_dir) : 0;

	if (!len || ledger_entry_length(policy, work_dir, len) != len)
		return OWNER_UNJAILED;
	if (!path_within(work_dir, policy->project_state))
		return OWNER_OTHER_PROJECT;
	if (strncmp(work_dir + len - NAME_LENGTH, policy->jail_id, JAIL_ID_LENGTH) != 0)
		return OWNER_PROJECT;
	return OWNER_JAIL;
}

bool ledger_is_stream(const char *name, const char *job)
{
	return (starts_with(name, "out.") || starts_with(name, "err.")) &&
	       streq(name + strlen("out."), job);
}

static void list_names(const char *path, struct strv *names)
{
	DIR *dir = opendir(path);

	if (!dir)
		return;
	for (const struct dirent *item; (item = readdir(dir));)
		if (item->d_name[0] != '.')
			strv_push(names, item->d_name);
	closedir(dir);
}

/* Is @name a day before @limit, followed by @suffix? */
static bool is_day_before(const char *name, const char *suffix, const char *limit)
{
	return strspn(name, "0123456789") == DAY_LENGTH && streq(name + DAY_LENGTH, suffix) &&
	       strncmp(name, limit, DAY_LENGTH) < 0;
}

static char *claim_path(const struct policy *policy, int64_t now)
{
	auto_free char *today = day_name(now);

	return xasprintf("%s/jobs/%s" CLAIM_SUFFIX, policy->project_state, today);
}

bool ledger_claim_tidy(const struct policy *policy, int64_t now)
{
	auto_free char *jobs = path_join(policy->project_state, "jobs");
	auto_free char *today = day_name(now);
	auto_free char *loose = day_name(now - (int64_t)LEDGER_LOOSE_DAYS * DAY_SECONDS);
	auto_free char *claim = claim_path(policy, now);
	auto_strv struct strv names = { 0 };
	bool work = false;

	if (access(claim, F_OK) == 0 || mkdir(claim, 0700) < 0)
		return false;
	list_names(jobs, &names);
	strv_each(name, &names) {
		auto_free char *path = path_join(jobs, *name);

		if (is_day_before(*name, CLAIM_SUFFIX, today))
			rmdir(path);
		work |= is_day_before(*name, "", loose) ||
			is_day_before(*name, ARCHIVE_SUFFIX, loose);
	}
	return work;
}

struct tidying {
	bool (*in_use)(const char *entry, const struct ledger_record *record, void *context);
	void *context;
	size_t left; /* entries that may yet be removed */
};

static void compact_day(const char *day, struct tidying *tidying)
{
	auto_free char *path = xasprintf("%s" ARCHIVE_SUFFIX, day);
	auto_strv struct strv names = { 0 };
	auto_strv struct strv ended = { 0 };
	struct err ignored = { 0 };
	auto_json struct json_object *archive = read_json(path, LEDGER_ARCHIVE_MAX, &ignored);

	/* A damaged archive is begun again; one that is only out of reach is left alone. */
	if (!archive && ignored.errnum && ignored.errnum != ENOENT)
		return;
	if (!archive)
		archive = json_object_new_object();
	list_names(day, &names);
	for (char **name = names.v; name && *name && ended.n < tidying->left; name++) {
		auto_free char *entry = path_join(day, *name);
		auto_json struct json_object *stored = read_stored(entry, &ignored);
		struct ledger_record record = { 0 };
		bool sound = stored && ledger_record_parse(&record, stored, &ignored) == 0;

		/* A record of another version is for the sjail that wrote it to judge. */
		if ((sound || json_get_int(stored, "version", 0) <= LEDGER_VERSION) &&
		    !tidying->in_use(entry, sound ? &record : NULL, tidying->context)) {
			if (sound)
				json_object_object_add(archive, *name, take_ptr(&stored));
			strv_push(&ended, entry);
		}
		ledger_record_free(&record);
	}
	/* The archive first: a reader that misses the entry then finds its record there. */
	if (ended.n) {
		const char *text = json_text(archive);

		if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) < 0)
			return;
	}
	strv_each(entry, &ended)
		ledger_remove(*entry);
	tidying->left -= ended.n;
	rmdir(day);
}

void ledger_tidy(const struct policy *policy, int64_t now,
		 bool (*in_use)(const char *entry, const struct ledger_record *record,
				void *context),
		 void *context)
{
	struct tidying tidying = { in_use, context, LEDGER_TIDY_MAX };
	auto_free char *claim = claim_path(policy, now);
	auto_free char *jobs = path_join(policy->project_state, "jobs");
	auto_free char *loose = day_name(now - (int64_t)LEDGER_LOOSE_DAYS * DAY_SECONDS);
	auto_free char *kept = day_name(now - (int64_t)LEDGER_KEEP_DAYS * DAY_SECONDS);
	auto_strv struct strv names = { 0 };

	list_names(jobs, &names);
	strv_each(name, &names) {
		auto_free char *path = path_join(jobs, *name);

		if (tidying.left && is_day_before(*name, "", loose))
			compact_day(path, &tidying);
		else if (is_day_before(*name, ARCHIVE_SUFFIX, kept))
			unlink(path);
	}
	if (!tidying.left)
		rmdir(claim);
}

bool ledger_was_used(const char *project_state)
{
	auto_free char *ledger = path_join(project_state, "jobs");
	struct statx st;

	(void)stat_fresh(project_state, &st);
	return access(ledger, F_OK) == 0 || errno != ENOENT;
}
