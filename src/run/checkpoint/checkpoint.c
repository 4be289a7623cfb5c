/* Outside: when a checkpoint is taken, what it leaves out, and how long it is kept. */
#include "run/checkpoint/checkpoint.h"

#include <dirent.h>
#include <fcntl.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/audit.h"
#include "policy/granted.h"
#include "run/checkpoint/capture.h"
#include "run/checkpoint/change_report.h"
#include "run/runs.h"

#define NOTICE_LINES_MAX 20
#define DAY (24 * 3600LL)

static int64_t scaled(int64_t limit, int64_t unit)
{
	return limit < 0 ? -1 : limit * unit;
}

int checkpoint_open_project(const struct policy *policy, struct err *err)
{
	int root = file_open_nolinks(AT_FDCWD, policy->real_project, O_PATH | O_DIRECTORY, 0);

	return root < 0 ? err_errno(err, "cannot open %s", policy->real_project) : root;
}

static bool holds_writable(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (path_within(plan->mounts[i].dest, path) &&
		    plan_can_write(plan, plan->mounts[i].dest))
			return true;
	return plan_can_write(plan, path);
}

/* @path relative to the project, or NULL if it is not beneath it. */
static const char *relative(const struct policy *policy, const char *path)
{
	const char *top =
		path_within(path, policy->real_project) ? policy->real_project : policy->project;

	return path_within(path, top) && !streq(path, top) ? path + strlen(top) + 1 : NULL;
}

/* Protected paths stay in, since they are small, and a jail can create one that is absent. */
static void describe_jail(struct checkpoint *checkpoint, const struct policy *policy,
			  const struct plan *plan)
{
	rules_each(rule, &policy->fs.hide) {
		const char *name = relative(policy, rule->real ? rule->real : rule->value);

		if (name)
			strv_push(&checkpoint->left_out, name);
	}
	/* A grant may be revoked, or become one to write, while the run goes on. */
	rules_each(rule, &policy->fs.ro)
		if (rule->real && rule->layer != LAYER_GRANT && relative(policy, rule->real) &&
		    !holds_writable(plan, rule->real))
			strv_push(&checkpoint->left_out, relative(policy, rule->real));
	rules_each(rule, &policy->fs.rw)
		if (rule->real && !path_within(rule->real, policy->real_project) &&
		    !strv_has(&checkpoint->outside, rule->real))
			strv_push(&checkpoint->outside, rule->real);
}

struct widening {
	struct checkpoint *checkpoint;
	const struct policy *policy;
};

static void add_writable(const struct widening *to, const char *path)
{
	const char *name = relative(to->policy, path);
	bool uncovered = !path_within(path, to->policy->real_project);

	strv_each(left, &to->checkpoint->left_out)
		uncovered |= name && path_within(name, *left);
	if (uncovered && !strv_has(&to->checkpoint->outside, path))
		strv_push(&to->checkpoint->outside, path);
}

static bool note_grant(struct json_object *record, void *to)
{
	if (streq(json_get_str(record, "event") ?: "", "grant") &&
	    streq(json_get_str(record, "kind") ?: "", "rw") && json_get_str(record, "rule"))
		add_writable(to, json_get_str(record, "rule"));
	return true;
}

/* The log has those that were revoked since, but lacks one made while the project was scanned. */
void checkpoint_add_grants(struct checkpoint *checkpoint, const struct policy *policy)
{
	struct widening to = { checkpoint, policy };
	auto_granted struct granted all = { 0 };
	struct err ignored;

	(void)audit_read(policy, checkpoint->time, note_grant, &to, &ignored);
	(void)granted_read(policy, &all, true, &ignored);
	for (size_t i = 0; i < all.n; i++)
		if (all.v[i].kind == GRANT_RW)
			add_writable(&to, all.v[i].real);
}

static int keep(struct archive *archive, const struct policy *policy, struct checkpoint *checkpoint,
		const struct checkpoint *base, struct capture capture, struct err *err)
{
	capture.blobs = &archive->blobs;
	capture.base = &base->manifest;
	capture.file_bytes = scaled(policy->checkpoint.file_mb, 1 << 20);
	capture.total_bytes = scaled(policy->checkpoint.total_mb, 1 << 20);
	capture.ms = scaled(policy->checkpoint.seconds, 1000);
	checkpoint->time = time(NULL);
	checkpoint->expires = policy->checkpoint.keep_days < 0 ?
				      -1 :
				      checkpoint->time + policy->checkpoint.keep_days * DAY;
	if (archive_was_abandoned(archive))
		archive_sweep(archive);
	if (capture_content(&checkpoint->manifest, &capture) == 0 &&
	    archive_add(archive, checkpoint, base) == 0)
		return 0;
	err_errno(err, "cannot write a checkpoint in %s", archive->path);
	archive_sweep(archive);
	return -1;
}

int checkpoint_before_undo(struct archive *archive, const struct policy *policy, int root,
			   struct checkpoint *undo, const struct checkpoint *target,
			   struct err *err)
{
	auto_progress struct progress progress = progress_begin("saving the project as it is");
	auto_checkpoint struct checkpoint newest = { 0 };
	struct err ignored;

	undo->id = text_random_hex(6);
	undo->undoes = xstrdup(target->id);
	strv_extend(&undo->left_out, target->left_out.v);
	(void)archive_load_at(archive, &newest, 0, true, &ignored);
	if (keep(archive, policy, undo, &newest,
		 (struct capture){
			 .root = root, .older = &target->manifest, .progress = &progress },
		 err) == 0)
		return 0;
	return err_remedy(err, "nothing was undone; free some space there, and try again");
}

static bool is_running(const char *id, const void *context)
{
	const struct policy *policy = context;
	auto_run struct run run = { 0 };
	struct err ignored;

	return streq(id, policy->jail_id) ||
	       (runs_find(&run, policy, id, &ignored) == 0 && run.state == RUN_RUNNING);
}

static void expire_project(const char *project_state)
{
	auto_archive struct archive archive = ARCHIVE_INIT;
	struct err ignored;

	if (archive_open(&archive, project_state, false, &ignored) < 0 || archive.dir < 0)
		return;
	archive_expire(&archive, -1, NULL, NULL);
	archive_sweep(&archive);
}

/* Once a day, for the projects in which nothing starts any more. */
static void expire_others(const struct policy *policy)
{
	auto_free char *stamp = path_join(policy->state_dir, "checkpoints-expired");
	auto_free char *projects = path_parent(policy->project_state);
	const struct dirent *found;
	struct stat st;
	DIR *stream;

	if ((stat(stamp, &st) == 0 && st.st_mtime > time(NULL) - DAY) ||
	    file_replace(AT_FDCWD, stamp, "", 0, 0600) < 0 || !(stream = opendir(projects)))
		return;
	while ((found = readdir(stream))) {
		auto_free char *state = path_join(projects, found->d_name);

		if (!strchr(found->d_name, '.') && !streq(state, policy->project_state))
			expire_project(state);
	}
	closedir(stream);
}

static int take(struct archive *archive, struct checkpoint *checkpoint, const struct policy *policy,
		bool quiet, struct err *err)
{
	auto_progress struct progress progress = progress_begin(quiet ? NULL : "checkpoint");
	auto_checkpoint struct checkpoint base = { 0 }, older = { 0 };
	auto_fd int root = checkpoint_open_project(policy, err);
	/* Half of the time is left for the content. */
	const struct scan scan = { .root = root,
				   .left_out = &checkpoint->left_out,
				   .entries = policy->checkpoint.files,
				   .ms = scaled(policy->checkpoint.seconds, 500),
				   .progress = &progress };
	struct err ignored;

	if (root < 0 || archive_open(archive, policy->project_state, true, err) < 0)
		return -1;
	if (archive->records.n)
		(void)archive_load_at(archive, &base, 0, true, &ignored);
	if (base.undoes)
		(void)archive_load(archive, &older, base.undoes, &ignored);
	scan_project(&checkpoint->manifest, &scan);
	return keep(
		archive, policy, checkpoint, &base,
		(struct capture){ .root = root, .older = &older.manifest, .progress = &progress },
		err);
}

/* What is not covered is a warning, which --quiet does not leave out. */
static int announce(const struct checkpoint *checkpoint, const struct policy *policy, bool quiet,
		    struct buf *notice, struct err *err)
{
	auto_json struct json_object *gaps = json_object_new_object();
	auto_json struct json_object *fields = json_object_new_object();
	int64_t uncovered;

	report_gaps(gaps, checkpoint, NOTICE_LINES_MAX);
	uncovered = json_get_int(gaps, "not_covered_count", 0);
	if (!quiet)
		buf_addf(notice,
			 "sjail: checkpoint of %u file%s; afterwards, see `sjail --diff` and "
			 "`sjail --undo`\n",
			 checkpoint->manifest.n - 1, checkpoint->manifest.n == 2 ? "" : "s");
	if (uncovered || (checkpoint->outside.n && !quiet)) {
		buf_add_str(notice, "sjail: warning: not covered by the checkpoint:\n");
		format_gaps(notice, gaps);
		buf_add_str(notice, "  fix: add --ro PATH for what the command need not write\n");
	}
	json_add_int(fields, "files", checkpoint->manifest.n - 1);
	json_add_int(fields, "not_covered", uncovered);
	return audit_write(policy, "checkpoint", fields, err);
}

static int start(const struct policy *policy, const struct plan *plan, bool quiet,
		 struct buf *notice, struct err *err)
{
	auto_checkpoint struct checkpoint checkpoint = { .id = xstrdup(policy->jail_id) };
	auto_archive struct archive archive = ARCHIVE_INIT;

	describe_jail(&checkpoint, policy, plan);
	if (take(&archive, &checkpoint, policy, quiet, err) < 0)
		return err_remedy(err, "free some space, lower checkpoint.total_mb, or run with "
				       "--no-checkpoint");
	archive_expire(&archive, policy->checkpoint.keep, is_running, policy);
	archive_sweep(&archive);
	expire_others(policy);
	return announce(&checkpoint, policy, quiet, notice, err);
}

int checkpoint_start(const struct policy *policy, const struct plan *plan, bool quiet,
		     struct buf *notice, struct err *err)
{
	if (archive_check_unclaimed(policy->project_state, err) < 0)
		return -1;
	if (policy->checkpoint.mode == CHECKPOINT_NEVER ||
	    (policy->checkpoint.mode == CHECKPOINT_AGENTS && !policy->agent.name))
		return 0;
	return start(policy, plan, quiet, notice, err);
}

struct json_object *checkpoint_changes(const struct policy *policy, const char *jail, size_t limit,
				       struct err *err)
{
	auto_archive struct archive archive = ARCHIVE_INIT;
	auto_checkpoint struct checkpoint checkpoint = { 0 };
	struct progress progress = progress_begin(NULL);
	auto_manifest struct manifest now = { 0 };
	auto_changes struct changes changes = { 0 };
	auto_fd int root = -1;

	if (archive_open(&archive, policy->project_state, false, err) < 0 ||
	    archive_load(&archive, &checkpoint, jail, err) < 0 ||
	    (root = checkpoint_open_project(policy, err)) < 0)
		return NULL;
	checkpoint_add_grants(&checkpoint, policy);
	changes_find(&changes, &archive, &checkpoint, &now,
		     (struct scan){ .root = root,
				    .entries = -1,
				    .ms = scaled(policy->checkpoint.seconds, 500),
				    .progress = &progress });
	return report_changes(&changes, limit, 0);
}
