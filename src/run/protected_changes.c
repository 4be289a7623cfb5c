#include "run/protected_changes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "plan/aside.h"
#include "plan/harmless.h"
#include "plan/host_path.h"
#include "plan/repo.h"
#include "plan/stand_ins.h"
#include "plan/store.h"
#include "policy/audit.h"
#include "policy/keys.h"
#include "policy/mistyped.h"
#include "policy/path_trust.h"

#define RECORD_FILE "protected.json"
#define RECORD_VERSION 1
#define RECORD_MAX (16U << 20)
#define REPORT_LINES_MAX 20
#define PROTECTED_FILES "warning: protected files"
#define LINK_MARK "link "
#define ENTRIES_MAX 1024 /* of one protected directory */

void watch_free(struct watch *watch)
{
	json_object_put(watch->marks);
	json_object_put(watch->code);
}

/* Could this jail or its jobs run on a backend where no mount protects anything? */
static bool may_lack_mounts(const struct policy *policy)
{
	const struct backend *backend;

	for (enum backend_name name = BACKEND_AUTO + 1; (backend = backend_get(name)); name++)
		if ((policy->backend == BACKEND_AUTO || policy->backend == name) &&
		    !backend->mounts &&
		    (!backend->gap || rules_have(&policy->accept_gaps, backend->gap)))
			return true;
	return false;
}

/* The sum of the change times in the tree @top, nearest entries first. No jail can set one back. */
static unsigned long long sum_changes(const char *top)
{
	auto_strv struct strv paths = { 0 };
	unsigned long long sum = 0;
	struct stat st;

	strv_push(&paths, top);
	for (size_t i = 0; i < paths.n && i < ENTRIES_MAX; i++) {
		if (resolve_exact(paths.v[i], &st) < 0)
			continue;
		sum += (unsigned long long)st.st_ctim.tv_sec * 1000000000 +
		       (unsigned long long)(st.st_ctim.tv_nsec + st.st_size);
		if (S_ISDIR(st.st_mode) && paths.n < ENTRIES_MAX) {
			(void)resolve_list(paths.v[i], DT_REG, &paths);
			(void)resolve_list(paths.v[i], DT_DIR, &paths);
		}
	}
	return sum;
}

/* What is at @path, as text that differs once it has been changed or replaced; NULL if nothing. */
static char *mark_of(const char *path, bool deep)
{
	auto_resolved struct resolved found = { 0 };
	struct buf mark = { 0 };
	bool exists = resolve_path(path, &found) == 0;

	for (size_t i = 0; i < found.link_count; i++)
		buf_addf(&mark, LINK_MARK "%s ", found.links[i].text);
	if (exists && S_ISDIR(found.st.st_mode)) {
		buf_addf(&mark, "%llu", (unsigned long long)found.st.st_ino);
		/* A mount can be lost, so a directory is compared by all that is in it. */
		if (deep)
			buf_addf(&mark, " %llu", sum_changes(found.real));
	} else if (exists) {
		auto_free char *own = stand_in_mark(&found.st);

		buf_add_str(&mark, own);
	}
	return mark.data;
}

/* A config that only sjail's own merges have written keeps the mark that it had before them. */
static void add_mark(struct json_object *marks, const struct policy *policy, const char *path,
		     bool deep, struct json_object *merges)
{
	auto_free char *mark = policy_jail_writes(policy, path) ? mark_of(path, deep) : NULL;
	const char *earlier = mark ? json_get_str(merges, mark) : NULL;

	json_add_str(marks, path, earlier ? earlier : mark);
}

static struct json_object *take_stock(const struct policy *policy, const struct strv *more,
				      const struct strv *code)
{
	auto_json struct json_object *merges = stand_ins_own_writes(policy);
	struct json_object *marks = json_object_new_object();

	rules_each(rule, &policy->fs.protect)
		if (rule->layer != LAYER_AUTO || !strv_has(code, rule->value))
			add_mark(marks, policy, rule->value, true, merges);
	rules_each(rule, &policy->fs.hide)
		add_mark(marks, policy, rule->value, false, NULL);
	strv_each(path, more)
		if (!json_get_str(marks, *path))
			add_mark(marks, policy, *path, true, merges);
	return marks;
}

static struct json_object *mark_code(const struct policy *policy, const struct strv *code)
{
	struct json_object *marks = json_object_new_object();

	strv_each(path, code)
		add_mark(marks, policy, *path, true, NULL);
	return marks;
}

/* What `git init`, `clone` and `submodule add` create is no news. .sjail.json is, though harmless.
 */
static void drop_harmless(struct json_object *changes, const struct watch *watch,
			  const struct policy *policy, struct json_object *before,
			  const struct strv *listed)
{
	strv_each(path, listed)
		if (json_get_str(changes, *path) && !json_get_str(before, *path) &&
		    !streq(path_base(*path), ".sjail.json") &&
		    harmless_file(policy, watch->plan, *path, listed))
			json_object_object_del(changes, *path);
}

/* Is @dir the record of a worktree that uses the config of a repository in @before? */
static bool is_known_worktree(const char *dir, struct json_object *before)
{
	auto_free char *file = path_join(dir, "commondir");
	auto_free char *joined = path_join(dir, "../../config");
	auto_free char *config = path_clean(joined);
	auto_free char *parent = path_parent(dir);
	auto_buf struct buf text = { 0 };

	return ends_with(parent, "/worktrees") && json_get_str(before, config) &&
	       resolve_read(file, &text, 16) == 0 && streq(buf_str(&text), "../..\n");
}

/* The two pointers that `git worktree add` writes lead back to the same repository. */
static bool is_routine(const char *path, struct json_object *before)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *dir = NULL;

	if (ends_with(path, "/commondir"))
		dir = path_parent(path);
	else if (ends_with(path, "/.git"))
		dir = store_read_pointer(path, "gitdir: ");
	return dir && resolve_path(dir, &found) == 0 && is_known_worktree(found.real, before);
}

/* Older records hold only the inode of a directory. */
static bool is_same_mark(const char *old, const char *now)
{
	return streq(old, now) || (starts_with(now, old) && now[strlen(old)] == ' ' &&
				   !strchr(now + strlen(old) + 1, ' '));
}

/* Adds to @changes, a map from path to verb. With @all false, only what no mount could prevent. */
static void compare(struct json_object *changes, struct json_object *before,
		    struct json_object *after, bool all)
{
	json_object_object_foreach(after, path, value) {
		const char *old = json_get_str(before, path), *now = json_as_str(value);

		if (json_get_str(changes, path) || (old && is_same_mark(old, now)) ||
		    is_routine(path, before))
			continue;
		if (!old)
			json_add_str(changes, path, "created");
		else if (all || starts_with(now, LINK_MARK) || starts_with(old, LINK_MARK))
			json_add_str(changes, path, "changed");
	}
}

/* A rule may lapse with its path: with .sjail.json, or with a link on the way to what is hidden. */
static void find_removed(struct json_object *changes, struct json_object *before,
			 struct json_object *after, bool all)
{
	if (!before)
		return;
	json_object_object_foreach(before, path, value) {
		const char *old = json_as_str(value);
		auto_free char *now = NULL;

		if (!old || json_get_str(after, path) || (!all && !starts_with(old, LINK_MARK)))
			continue;
		now = mark_of(path, false);
		if (!now)
			json_add_str(changes, path, "removed");
	}
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void format_changes(struct buf *out, struct json_object *changes, const char *what,
			   const char *when)
{
	auto_strv struct strv paths = { 0 };

	json_object_object_foreach(changes, path, value) {
		(void)value;
		strv_push(&paths, path);
	}
	if (!paths.n)
		return;
	qsort(paths.v, paths.n, sizeof(*paths.v), by_text);
	buf_addf(out, "sjail: %s were created or changed %s:\n", what, when);
	for (size_t i = 0; i < paths.n && i < REPORT_LINES_MAX; i++) {
		const char *verb = json_get_str(changes, paths.v[i]);

		buf_addf(out, "  %s ", verb ? verb : "changed");
		text_escape(out, paths.v[i]);
		buf_add_char(out, '\n');
	}
	if (paths.n > REPORT_LINES_MAX)
		buf_addf(out, "  and %zu more\n", paths.n - REPORT_LINES_MAX);
	buf_add_str(out,
		    "  fix: unless you did that yourself, read them before you run git, an editor "
		    "or an agent here outside sjail\n");
}

/* Tracked files that the jail may write, and that run on the user's own command. */
static void report_code(struct buf *out, struct json_object *before, struct json_object *after,
			const char *when)
{
	auto_json struct json_object *changes = json_object_new_object();

	compare(changes, before, after, true);
	find_removed(changes, before, after, true);
	format_changes(out, changes, "tracked files that hooks or direnv run", when);
}

/* A file that was set aside is no longer there to be compared. */
static void add_set_aside(struct json_object *changes, struct json_object *before,
			  const struct strv *names)
{
	strv_each(name, names) {
		auto_free char *path = aside_original(*name);

		json_add_str(changes, path, json_get_str(before, path) ? "changed" : "created");
	}
}

static void format_set_aside(struct buf *out, struct strv *names)
{
	if (!names->n)
		return;
	qsort(names->v, names->n, sizeof(*names->v), by_text);
	buf_add_str(out, "sjail: so that nothing runs them, these were set aside as:\n");
	for (size_t i = 0; i < names->n && i < REPORT_LINES_MAX; i++) {
		buf_add_str(out, "  ");
		text_escape(out, names->v[i]);
		buf_add_char(out, '\n');
	}
	if (names->n > REPORT_LINES_MAX)
		buf_addf(out, "  and %zu more, which `sjail --log` lists\n",
			 names->n - REPORT_LINES_MAX);
	buf_add_str(out, "  sjail cannot tell who made a file: one that you saved from outside "
			 "meanwhile is among them, unchanged\n");
	buf_add_str(out,
		    "  fix: remove those that are not yours; to keep one, read it, and rename it "
		    "back when no jail or job runs here: what it says will then run outside the "
		    "jail\n");
}

static struct json_object *read_record(const struct policy *policy)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = NULL;
	auto_buf struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, file, &text, RECORD_MAX) < 0)
		return NULL;
	record = json_parse(buf_str(&text), text.len, &ignored);
	return json_get_int(record, "version", 0) == RECORD_VERSION ? take_ptr(&record) : NULL;
}

static int write_record(const struct policy *policy, struct json_object *marks,
			struct json_object *code, struct json_object *changes, bool running,
			bool overlapped, struct err *err)
{
	auto_free char *file = path_join(policy->project_state, RECORD_FILE);
	auto_json struct json_object *record = json_object_new_object();
	const char *text;

	json_add_int(record, "version", RECORD_VERSION);
	json_add_bool(record, "running", running);
	json_add_bool(record, "overlapped", overlapped);
	json_object_object_add(record, "marks", json_object_get(marks));
	json_object_object_add(record, "code", json_object_get(code));
	json_object_object_add(record, "changes", json_object_get(changes));
	text = json_text(record);
	if (file_replace(AT_FDCWD, file, text, strlen(text), 0600) < 0)
		return err_errno(err, "cannot write %s", file);
	return 0;
}

static struct json_object *pending_changes(struct json_object *record)
{
	struct json_object *changes = json_get(record, "changes", json_type_object);

	return changes ? json_object_get(changes) : json_object_new_object();
}

static bool has_had_jobs(const struct policy *policy)
{
	auto_free char *ledger = path_join(policy->project_state, "jobs");

	return access(ledger, F_OK) == 0;
}

int watch_start(struct watch *watch, const struct plan *plan, const struct policy *policy,
		struct buf *report, struct err *err)
{
	resolve_in_one_look(policy);
	auto_json struct json_object *record = read_record(policy);
	auto_json struct json_object *changes = pending_changes(record);
	bool running = json_get_bool(record, "running");
	auto_strv struct strv set_aside = { 0 };
	auto_strv struct strv listed = { 0 };
	auto_strv struct strv code = { 0 };

	mistyped_report(report, policy);
	rules_each(rule, &policy->fs.protect)
		if (rule->layer == LAYER_AUTO)
			strv_push(&listed, rule->value);
	rules_each(rule, &policy->fs.project_code)
		strv_push(&code, rule->value);
	watch->plan = plan;
	watch->marks = take_stock(policy, &(struct strv){ 0 }, &code);
	watch->code = mark_code(policy, &code);
	watch->overlapped = running || json_get_bool(record, "overlapped");
	/* If nothing jailed can have run since the last look, what is new is the user's own. */
	if (record && (watch->overlapped || has_had_jobs(policy))) {
		struct json_object *before = json_get(record, "marks", json_type_object);

		compare(changes, before, watch->marks, running || may_lack_mounts(policy));
		find_removed(changes, before, watch->marks, running || may_lack_mounts(policy));
		drop_harmless(changes, watch, policy, before, &listed);
		if (json_get(record, "code", json_type_object))
			report_code(report, json_get(record, "code", json_type_object), watch->code,
				    "since sjail last started here");
	}
	aside_collect(policy, &set_aside);
	add_set_aside(changes, json_get(record, "marks", json_type_object), &set_aside);
	format_changes(report, changes, PROTECTED_FILES, "since sjail last started here");
	format_set_aside(report, &set_aside);
	stand_ins_report(policy, report);
	return write_record(policy, watch->marks, watch->code, NULL, true, watch->overlapped, err);
}

/* For `sjail --report`. */
static void audit_changes(const struct policy *policy, struct json_object *changes)
{
	json_object_object_foreach(changes, path, verb) {
		auto_json struct json_object *fields = json_object_new_object();
		struct err ignored;

		json_add_text(fields, "path", path);
		json_add_text(fields, "change", json_as_str(verb));
		(void)audit_write_anyway(policy, "protected", fields, &ignored);
	}
}

int watch_finish(struct watch *watch, const struct policy *policy, struct buf *report,
		 struct err *err)
{
	resolve_in_one_look(policy);
	auto_json struct json_object *record = read_record(policy);
	auto_json struct json_object *pending = pending_changes(record);
	auto_json struct json_object *changes = json_object_new_object();
	auto_json struct json_object *marks = NULL;
	auto_json struct json_object *code = NULL;
	auto_repo_paths struct repo_paths now = { 0 };
	auto_strv struct strv set_aside = { 0 };
	int listed = repo_list_protected(policy, &now, err);

	marks = take_stock(policy, &now.paths, &now.code);
	code = mark_code(policy, &now.code);
	compare(changes, watch->marks, marks, true);
	find_removed(changes, watch->marks, marks, true);
	/* A .git that was absent, and is now a directory, is no longer listed. */
	rules_each(rule, &policy->fs.protect)
		if (rule->layer == LAYER_AUTO && !rule->real && ends_with(rule->value, "/.git"))
			strv_push(&now.paths, rule->value);
	drop_harmless(changes, watch, policy, watch->marks, &now.paths);
	aside_collect(policy, &set_aside);
	add_set_aside(changes, watch->marks, &set_aside);
	format_changes(report, changes, PROTECTED_FILES, "while the jail ran");
	format_set_aside(report, &set_aside);
	audit_changes(policy, changes);
	report_code(report, watch->code, code, "while the jail ran");
	stand_ins_report(policy, report);
	json_object_object_foreach(changes, path, verb)
		json_object_object_add(pending, path, json_object_get(verb));
	if (write_record(policy, marks, code, pending, false,
			 watch->overlapped || json_get_bool(record, "overlapped"), err) < 0)
		return -1;
	return listed;
}
