/*
 * Runs outside the jail. The jail writes the directory of copies at any moment, so nothing in it is
 * followed or trusted. The record beside that directory is out of its sight.
 */
#include "plan/stand_ins.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"
#include "policy/path_trust.h"
#include "policy/state.h"

#define KEPT_DIR "copies-v1"
#define RECORD_FILE KEPT_DIR "/record.json"
#define RECORD_VERSION 1
#define RECORD_MAX (64U << 20)
#define LOCK_WAIT_MS 5000
#define REPORT_NAMES_MAX 8
#define REPORT_LINES_MAX 20
#define NAME_SHOWN_MAX 120

char *stand_in_name(const char *path)
{
	return state_project_id(path);
}

char *stand_ins_dir(const struct policy *policy)
{
	return path_join(policy->project_state, STATE_COPIES);
}

char *stand_in_mark(const struct stat *st)
{
	return xasprintf("%llu %lld %lld.%ld", (unsigned long long)st->st_ino,
			 (long long)st->st_size, (long long)st->st_ctim.tv_sec,
			 st->st_ctim.tv_nsec);
}

static void withdraw(struct json_object *wanted, const char *path)
{
	json_object_object_del(wanted, path);
}

/* A copy would lift someone's own rule, or show what is hidden within the original. */
static void withdraw_ruled(struct json_object *wanted, const struct draft *draft)
{
	rules_each(rule, &draft->policy->fs.protect)
		if (rule->layer != LAYER_AUTO)
			rules_each(copy, &draft->policy->fs.stand_ins)
				if (rule_holds(rule, copy->value) ||
				    path_within(rule_path(rule), copy->value))
					withdraw(wanted, copy->value);
	for (size_t i = 0; i < draft->plan->mount_count; i++) {
		auto_free char *above = path_parent(draft->plan->mounts[i].dest);

		for (; above[1]; str_replace(&above, path_parent(above)))
			withdraw(wanted, above);
	}
}

/* Each real path -> what is remembered of it. */
static struct json_object *read_record(const struct policy *policy)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = NULL;
	auto_buf struct buf text = { 0 };
	struct json_object *entries;
	struct err ignored;

	if (file_read(AT_FDCWD, file, &text, RECORD_MAX) == 0)
		record = json_parse(buf_str(&text), text.len, &ignored);
	entries = json_get(record, "copies", json_type_object);
	return entries && json_get_int(record, "version", 0) == RECORD_VERSION ?
		       json_object_get(entries) :
		       json_object_new_object();
}

static bool shows_whole(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (path_within(plan->mounts[i].dest, path) && !plan_shows_host(&plan->mounts[i]))
			return false;
	return plan_shows_host(plan_mount_at(plan, path));
}

/* The project's other jails have left copies of what this one may not see. */
static void hide_others(struct draft *draft, const char *dir)
{
	auto_json struct json_object *entries = read_record(draft->policy);

	json_object_object_foreach(entries, path, entry) {
		auto_free char *name = stand_in_name(path);
		auto_free char *copy = path_join(dir, name);
		auto_free char *inside = path_join(STAND_INS_INSIDE, name);
		struct plan_mount *step;
		struct stat st;

		if (!entry || shows_whole(draft->plan, path) || lstat(copy, &st) < 0 ||
		    (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)))
			continue;
		step = plan_add(draft->plan, MOUNT_HIDE, inside, "a copy for another jail");
		step->flags = MOUNT_STAND_IN;
		step->mode = st.st_mode;
	}
}

void draft_stand_ins(struct draft *draft)
{
	auto_json struct json_object *wanted = json_object_new_object();
	auto_free char *dir = stand_ins_dir(draft->policy);
	bool any = false;

	rules_each(rule, &draft->policy->fs.stand_ins)
		json_add_bool(wanted, rule->value, true);
	withdraw_ruled(wanted, draft);
	for (size_t i = 0; i < draft->plan->mount_count; i++) {
		struct plan_mount *step = &draft->plan->mounts[i];

		if ((step->flags & MOUNT_PROTECTS) && json_get_bool(wanted, step->dest) &&
		    (S_ISREG(step->mode) || S_ISDIR(step->mode))) {
			step->flags |= MOUNT_STAND_IN;
			any = true;
		}
	}
	if (!any)
		return;
	/* stand_ins_prepare() makes it, and fills in its identity. */
	draft_bind(draft, dir, &(struct stat){ .st_mode = S_IFDIR | 0700 }, STAND_INS_INSIDE,
		   "private copies of protected files")
		->flags = MOUNT_WRITABLE | MOUNT_STAND_IN;
	hide_others(draft, dir);
}

/* Without the record, the next sync only has more to compare. */
static void write_record(const struct policy *policy, struct json_object *entries)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = json_object_new_object();
	const char *text;

	json_add_int(record, "version", RECORD_VERSION);
	json_object_object_add(record, "copies", json_object_get(entries));
	text = json_text(record);
	(void)file_replace(AT_FDCWD, file, text, strlen(text), 0600);
}

/* Where the filesystem has no locks, git's own lock files still keep each config whole. */
static int lock_record(const struct policy *policy)
{
	auto_free char *file = path_join(policy->project_state, KEPT_DIR "/lock");
	auto_fd int fd = open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	long long end = clock_ms() + LOCK_WAIT_MS;

	while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		if (clock_ms() > end)
			return -1;
		(void)poll(NULL, 0, 20);
	}
	return take_fd(&fd);
}

/* The user hears of each difference once, and again when it has changed. */
static void note_held(struct json_object *entry, struct json_object *held)
{
	struct json_object *before = json_get(entry, "held", json_type_object);
	struct json_object *waiting = json_get(entry, "untold", json_type_object);
	struct json_object *untold = json_object_new_object();

	json_object_object_foreach(held, name, mark) {
		const char *old = json_get_str(before, name);

		if (!old || !streq(old, json_as_str(mark)) || json_get_bool(waiting, name))
			json_add_bool(untold, name, true);
	}
	json_object_object_add(entry, "untold", untold);
	json_object_object_add(entry, "held", json_object_get(held));
}

static void sync_one(struct stand_in *copy, bool directory, struct json_object *entries)
{
	auto_json struct json_object *held = json_object_new_object();
	auto_free char *digest = NULL;
	int result;

	if (!json_get(entries, copy->path, json_type_object))
		json_object_object_add(entries, copy->path, json_object_new_object());
	copy->entry = json_get(entries, copy->path, json_type_object);
	copy->held = held;
	result = directory ? stand_in_dir_sync(copy, &digest) : stand_in_config_sync(copy, &digest);
	json_add_str(copy->entry, "digest", result == 0 ? digest : "");
	if (result == 0 || json_object_object_length(held))
		note_held(copy->entry, held);
	copy->held = NULL;
}

/* Most of the time nothing has changed, and that takes no lock. @unfit may be NULL. */
static void sync_all(const struct plan *plan, const struct policy *policy, int copies, bool *unfit)
{
	auto_json struct json_object *entries = read_record(policy);
	auto_free char *kept = path_join(policy->project_state, KEPT_DIR);
	auto_fd int lock = -1;
	bool tried = false;

	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *step = &plan->mounts[i];

		if (!(step->flags & MOUNT_STAND_IN) || !plan_shows_host(step))
			continue;

		auto_free char *name = stand_in_name(step->dest);
		struct stand_in copy = { policy, step->dest, name, copies, kept, NULL, NULL };
		auto_free char *digest = S_ISDIR(step->mode) ? stand_in_dir_digest(&copy) :
							       stand_in_config_digest(&copy);
		const char *known =
			json_get_str(json_get(entries, step->dest, json_type_object), "digest");

		if (unfit)
			unfit[i] = !digest;
		if (!digest || (known && streq(known, digest)))
			continue;
		if (!tried) {
			tried = true;
			lock = lock_record(policy);
			json_object_put(entries);
			entries = read_record(policy);
		}
		if (lock >= 0)
			sync_one(&copy, S_ISDIR(step->mode), entries);
	}
	if (lock >= 0)
		write_record(policy, entries);
}

static int open_copies(const struct policy *policy, struct stat *st)
{
	auto_free char *dir = stand_ins_dir(policy);
	auto_fd int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	/* A jail can close it. */
	if (fd < 0 || fstat(fd, st) < 0 ||
	    ((st->st_mode & S_IRWXU) != S_IRWXU && chmod(fd_name(fd).text, 0700) < 0))
		return -1;
	return take_fd(&fd);
}

static struct plan_mount *find_directory_step(const struct plan *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if ((plan->mounts[i].flags & MOUNT_STAND_IN) &&
		    streq(plan->mounts[i].dest, STAND_INS_INSIDE))
			return &plan->mounts[i];
	return NULL;
}

int stand_ins_prepare(struct plan *plan, const struct policy *policy, struct err *err)
{
	struct plan_mount *step = find_directory_step(plan);
	auto_free char *made = NULL;
	auto_free bool *unfit = NULL;
	auto_fd int copies = -1;
	struct stat st;

	if (!step)
		return 0;
	if ((copies = open_copies(policy, &st)) < 0) {
		if (!(made = policy_state_subdir(policy, STATE_COPIES, err)))
			return -1;
		if ((copies = open_copies(policy, &st)) < 0)
			return err_errno(err, "cannot open %s", made);
	}
	step->device = st.st_dev;
	step->inode = st.st_ino;
	unfit = xcalloc(plan->mount_count, sizeof(*unfit));
	sync_all(plan, policy, copies, unfit);
	for (size_t i = 0; i < plan->mount_count; i++)
		if (unfit[i])
			plan->mounts[i].flags &= ~(unsigned int)MOUNT_STAND_IN;
	return 0;
}

void stand_ins_sync(const struct plan *plan, const struct policy *policy)
{
	struct stat st;
	auto_fd int copies = find_directory_step(plan) ? open_copies(policy, &st) : -1;

	if (copies >= 0)
		sync_all(plan, policy, copies, NULL);
}

/* Names only: a value may be a secret, or text made to mislead. */
static void add_line(struct strv *lines, const char *path, struct json_object *names)
{
	auto_buf struct buf line = { 0 };
	int count = 0;

	if (!names || !json_object_object_length(names))
		return;
	text_escape(&line, path);
	json_object_object_foreach(names, name, value) {
		auto_free char *shown = xstrndup(name, strnlen(name, NAME_SHOWN_MAX));

		(void)value;
		if (count++ >= REPORT_NAMES_MAX)
			continue;
		buf_add_str(&line, count > 1 ? ", " : ": ");
		text_escape(&line, shown);
	}
	if (count > REPORT_NAMES_MAX)
		buf_addf(&line, " and %d more", count - REPORT_NAMES_MAX);
	strv_take(lines, buf_take(&line));
}

static void take_lines(struct json_object *entries, const char *list, struct strv *lines)
{
	json_object_object_foreach(entries, path, entry) {
		add_line(lines, path, json_get(entry, list, json_type_object));
		if (json_get(entry, list, json_type_object))
			json_object_object_del(entry, list);
	}
}

static void add_lines(struct buf *report, const char *head, const struct strv *lines,
		      const char *remedy)
{
	if (!lines->n)
		return;
	buf_addf(report, "sjail: %s:\n", head);
	for (size_t i = 0; i < lines->n && i < REPORT_LINES_MAX; i++)
		buf_addf(report, "  %s\n", lines->v[i]);
	if (lines->n > REPORT_LINES_MAX)
		buf_addf(report, "  and %zu more\n", lines->n - REPORT_LINES_MAX);
	buf_addf(report, "  fix: %s\n", remedy);
}

static bool has_news(const struct policy *policy)
{
	auto_json struct json_object *entries = read_record(policy);
	auto_strv struct strv lines = { 0 };

	take_lines(entries, "untold", &lines);
	take_lines(entries, "redirected", &lines);
	return lines.n;
}

void stand_ins_report(const struct policy *policy, struct buf *report)
{
	auto_fd int lock = policy->fs.stand_ins.n && has_news(policy) ? lock_record(policy) : -1;
	auto_json struct json_object *entries = lock < 0 ? NULL : read_record(policy);
	auto_strv struct strv held = { 0 };
	auto_strv struct strv redirected = { 0 };

	if (!entries)
		return;
	take_lines(entries, "untold", &held);
	take_lines(entries, "redirected", &redirected);
	add_lines(report, "these changes hold in this project's jails, and not outside", &held,
		  "to have one outside too, make it there; for a tracked file, read `git diff -R "
		  "FILE` and run `git checkout FILE`");
	add_lines(report, "the jail changed where git fetches and pushes, outside too", &redirected,
		  "check them with `git config --local --list`");
	write_record(policy, entries);
}

struct json_object *stand_ins_own_writes(const struct policy *policy)
{
	auto_json struct json_object *entries =
		policy->fs.stand_ins.n ? read_record(policy) : json_object_new_object();
	struct json_object *writes = json_object_new_object();

	json_object_object_foreach(entries, path, entry) {
		(void)path;
		if (json_get_str(entry, "written"))
			json_add_str(writes, json_get_str(entry, "written"),
				     json_get_str(entry, "replaced"));
	}
	return writes;
}
