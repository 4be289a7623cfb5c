/* Outside: --diff and --undo. */
#include "cli/undo.h"

#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/enclosing.h"
#include "policy/audit.h"
#include "policy/load.h"
#include "run/checkpoint/change_report.h"
#include "run/checkpoint/checkpoint.h"
#include "run/checkpoint/restore.h"
#include "run/runs.h"

#define EXIT_INCOMPLETE 1

/* A project, one of its checkpoints, and what has changed since. */
struct review {
	struct policy policy;
	struct archive archive;
	struct checkpoint then, now;
	struct changes changes;
	int root;
};

static void review_free(struct review *review)
{
	changes_free(&review->changes);
	checkpoint_free(&review->then);
	checkpoint_free(&review->now);
	archive_close(&review->archive);
	policy_free(&review->policy);
	fd_release(&review->root);
}
#define auto_review __attribute__((cleanup(review_free)))
#define REVIEW_INIT                                 \
	{                                           \
		.archive = ARCHIVE_INIT, .root = -1 \
	}

static void say(const struct buf *text)
{
	(void)fd_write_all(STDERR_FILENO, text->data, text->len);
}

static int open_archive(struct review *review, const struct cli *cli, struct err *err)
{
	auto_free char *project = enclosing_project(cli);
	struct policy_request request = cli->request;

	if (geteuid() == 0) {
		err_set(err, "refusing to work on a jail's files as root");
		err_remedy(err, "run this as the user whose project it is");
		return -1;
	}
	/* The words are paths, and choose no profile. */
	request.command = NULL;
	if (project)
		request.project = project;
	if (policy_load_state(&review->policy, &request, err) < 0)
		return -1;
	return archive_open(&review->archive, review->policy.project_state, false, err);
}

/* With no one asked first, an undo must not reach back beyond the latest run unbidden. */
static int check_latest(const struct review *review, const struct cli *cli, struct err *err)
{
	auto_run struct run latest = { 0 };

	if (json_get_str(cli->extra, "jail") ||
	    runs_find(&latest, &review->policy, NULL, err) < 0 ||
	    streq(latest.jail, review->then.id))
		return 0;
	err_set(err, "the latest run, %s, has no checkpoint; an earlier one, %s, has", latest.jail,
		review->then.id);
	if (json_get_bool(cli->extra, "yes"))
		return err_remedy(err, "to go back to before that one, add --jail %s",
				  review->then.id);
	err_report(STDERR_FILENO, "sjail", err);
	return 0;
}

static const char *beneath(const char *path, const char *top)
{
	if (!path_within(path, top))
		return NULL;
	return streq(path, top) ? "." : path + strlen(top) + 1;
}

/* Links in the project are the jail's, so a path is taken as it is written. */
static int list_paths(const struct policy *policy, const struct cli *cli, struct strv *paths,
		      struct err *err)
{
	auto_free char *cwd = getcwd(NULL, 0);
	const char *from = cwd && path_within(cwd, policy->real_project) ? cwd : NULL;

	for (char *const *word = cli->command; *word; word++) {
		auto_free char *joined = path_join(from ? from : policy->real_project, *word);
		auto_free char *path = path_clean(joined);
		const char *name = beneath(path, policy->real_project);

		if (starts_with(*word, "--")) {
			err_set(err, "the option %s follows a path", *word);
			return err_remedy(err, "put options first; for a file, write ./%s", *word);
		}
		name = name ? name : beneath(path, policy->project);
		if (!name || !**word) {
			err_set(err, "\"%s\" is not in the project %s", *word, policy->project);
			return err_remedy(err, "a checkpoint covers only the project");
		}
		strv_push(paths, name);
	}
	return 0;
}

/* In this order, a jail that starts meanwhile either sees the claim or is seen. */
static int claim_idle(struct review *review, const struct cli *cli, struct err *err)
{
	if (archive_claim(&review->archive, err) < 0)
		return -1;
	return runs_check_idle(&review->policy, cli->request.env, err);
}

static int review_open(struct review *review, const struct cli *cli, bool undo, struct err *err)
{
	auto_progress struct progress progress = progress_begin(cli->quiet ? NULL : "comparing");
	auto_strv struct strv paths = { 0 };

	if (open_archive(review, cli, err) < 0 ||
	    list_paths(&review->policy, cli, &paths, err) < 0 ||
	    archive_load(&review->archive, &review->then, json_get_str(cli->extra, "jail"), err) <
		    0 ||
	    (undo && claim_idle(review, cli, err) < 0) || check_latest(review, cli, err) < 0 ||
	    (review->root = checkpoint_open_project(&review->policy, err)) < 0)
		return -1;
	checkpoint_add_grants(&review->then, &review->policy);
	changes_find(&review->changes, &review->archive, &review->then, &review->now.manifest,
		     (struct scan){ .root = review->root,
				    .entries = -1,
				    .ms = -1,
				    .open_up = undo,
				    .progress = &progress });
	if (changes_choose(&review->changes, &paths, err) == 0)
		return 0;
	restore_nothing(&review->changes);
	return -1;
}

static struct json_object *make_report(const struct review *review, const struct cli *cli,
				       int options)
{
	return report_changes(&review->changes, SIZE_MAX,
			      options | (cli->json ? 0 : REPORT_FOLDED));
}

static void format_checkpoint(struct buf *out, const struct checkpoint *checkpoint)
{
	time_t time = (time_t)checkpoint->time;
	char text[32] = "";
	struct tm tm;

	if (localtime_r(&time, &tm))
		(void)strftime(text, sizeof(text), "%F %T", &tm);
	buf_addf(out, "%s ", checkpoint->undoes ? "undo" : "run");
	text_escape(out, checkpoint->id);
	buf_addf(out, " (%s)", text);
}

static void format_changes(struct buf *out, const struct review *review, struct json_object *report)
{
	buf_add_str(out, "since the start of ");
	format_checkpoint(out, &review->then);
	buf_add_str(out, ": ");
	format_change_counts(out, report);
	buf_add_char(out, '\n');
	format_change_list(out, report, false);
}

static void format_uncovered(struct buf *out, struct json_object *report)
{
	auto_buf struct buf gaps = { 0 };

	format_gaps(&gaps, report);
	if (gaps.len)
		buf_addf(out, "not covered by the checkpoint:\n%s", gaps.data);
}

int diff_command(const struct cli *cli, struct err *err)
{
	auto_review struct review review = REVIEW_INIT;
	auto_json struct json_object *report = NULL;
	auto_buf struct buf out = { 0 };

	if (review_open(&review, cli, false, err) < 0)
		return -1;
	report = make_report(&review, cli, REPORT_PATCHES);
	if (cli->json)
		return cli_print_json(report, err);
	format_changes(&out, &review, report);
	format_uncovered(&out, report);
	format_patches(&out, report);
	return cli_print(&out, err);
}

static int confirm(const struct cli *cli, struct err *err)
{
	static const char question[] = "Undo these changes? [y/N] ";
	auto_buf struct buf answer = { 0 };

	if (json_get_bool(cli->extra, "yes"))
		return 0;
	if (cli->json || !isatty(STDIN_FILENO)) {
		err_set(err, "nothing was undone, since there is no terminal to ask");
		return err_remedy(err, "add --yes");
	}
	(void)fd_write_all(STDERR_FILENO, question, strlen(question));
	(void)buf_read_some(&answer, STDIN_FILENO);
	if (!strcasecmp(buf_str(&answer), "y\n") || !strcasecmp(buf_str(&answer), "yes\n"))
		return 0;
	err_set(err, "nothing was undone");
	err->status = EXIT_INCOMPLETE;
	return -1;
}

/* Shows the changes, and once the user agrees, saves all that the undo will destroy. */
static int prepare(struct review *review, const struct cli *cli, struct json_object *plan,
		   struct err *err)
{
	bool asks = !json_get_bool(cli->extra, "yes");
	auto_buf struct buf out = { 0 };

	/* A question may wait all night, or end in Ctrl-C. */
	if (asks)
		archive_release(&review->archive);
	format_changes(&out, review, plan);
	if (!cli->json && cli_print(&out, err) < 0)
		return -1;
	if (confirm(cli, err) < 0) {
		if (cli->json)
			(void)cli_print_json(plan, &(struct err){ 0 });
		return -1;
	}
	if (asks && claim_idle(review, cli, err) < 0)
		return -1;
	restore_mark_at_stake(&review->changes);
	return checkpoint_before_undo(&review->archive, &review->policy, review->root, &review->now,
				      &review->then, err);
}

static void record_undo(const struct review *review, struct json_object *report)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct err err;

	json_add_str(fields, "checkpoint", review->then.id);
	json_add_str(fields, "saved_as", review->now.id);
	json_add_int(fields, "changes", json_get_int(report, "total", 0));
	json_add_int(fields, "not_undone", json_get_int(report, "obstacles", 0));
	if (audit_write_anyway(&review->policy, "undo", fields, &err) < 0)
		err_report(STDERR_FILENO, "sjail: warning", &err);
}

static int report_undo(const struct review *review, const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = make_report(review, cli, 0);
	long long total = json_get_int(report, "total", 0);
	long long stuck = json_get_int(report, "obstacles", 0);
	auto_buf struct buf out = { 0 }, warning = { 0 };

	record_undo(review, report);
	json_add_str(report, "saved_as", review->now.id);
	buf_addf(&out, "undid %lld of %lld changes; to take that back: sjail --undo --jail %s\n",
		 total - stuck, total, review->now.id);
	format_uncovered(&out, report);
	if ((cli->json ? cli_print_json(report, err) : cli_print(&out, err)) < 0)
		return -1;
	if (!stuck)
		return 0;
	buf_add_str(&warning, "sjail: warning: the project is not all as it was:\n");
	format_change_list(&warning, report, true);
	say(&warning);
	return EXIT_INCOMPLETE;
}

static int nothing_to_undo(struct review *review, const struct cli *cli, struct json_object *plan,
			   struct err *err)
{
	auto_checkpoint struct checkpoint newest = { 0 };
	auto_buf struct buf out = { 0 };

	restore_nothing(&review->changes);
	if (cli->json)
		return cli_print_json(plan, err);
	format_changes(&out, review, plan);
	format_uncovered(&out, plan);
	if (archive_load_at(&review->archive, &newest, 0, false, err) == 0 && newest.undoes &&
	    !streq(newest.id, review->then.id))
		buf_addf(&out, "to take the last undo back: sjail --undo --jail %s\n", newest.id);
	return cli_print(&out, err);
}

int undo_command(const struct cli *cli, struct err *err)
{
	auto_review struct review review = REVIEW_INIT;
	auto_json struct json_object *plan = NULL;
	struct progress progress;

	if (review_open(&review, cli, true, err) < 0)
		return -1;
	plan = make_report(&review, cli, 0);
	if (!json_get_int(plan, "total", 0))
		return nothing_to_undo(&review, cli, plan, err);
	if (prepare(&review, cli, plan, err) < 0) {
		restore_nothing(&review.changes);
		return -1;
	}
	json_object_put(take_ptr(&plan));
	progress = progress_begin(cli->quiet ? NULL : "undo");
	restore_changes(&review.changes, &progress);
	progress_end(&progress);
	return report_undo(&review, cli, err);
}

int checkpoints_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *list = json_object_new_array();
	auto_review struct review review = REVIEW_INIT;
	auto_buf struct buf out = { 0 };

	json_add_int(report, "version", CHECKPOINT_VERSION);
	json_object_object_add(report, "checkpoints", list);
	if (open_archive(&review, cli, err) < 0)
		return -1;
	for (size_t i = 0; i < review.archive.records.n; i++) {
		auto_checkpoint struct checkpoint head = { 0 };
		struct json_object *item;

		if (archive_load_at(&review.archive, &head, i, false, err) < 0) {
			err_report(STDERR_FILENO, "sjail: warning", err);
			continue;
		}
		item = json_object_new_object();
		json_add_text(item, "id", head.id);
		json_add_text(item, "undoes", head.undoes);
		json_add_int(item, "time", head.time);
		if (head.expires >= 0)
			json_add_int(item, "expires", head.expires);
		json_object_array_add(list, item);
		buf_add_str(&out, "before ");
		format_checkpoint(&out, &head);
		buf_add_char(&out, '\n');
	}
	if (!out.len)
		buf_add_str(&out, "this project has no checkpoint\n");
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}

int remove_checkpoints_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_review struct review review = REVIEW_INIT;
	auto_buf struct buf out = { 0 };

	if (open_archive(&review, cli, err) < 0 ||
	    (review.archive.records.n && claim_idle(&review, cli, err) < 0))
		return -1;
	if (review.archive.dir >= 0 && archive_empty(&review.archive) < 0)
		return err_errno(err, "cannot empty %s", review.archive.path);
	json_add_int(report, "removed", (int64_t)review.archive.records.n);
	buf_addf(&out, "removed %zu checkpoints\n", review.archive.records.n);
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}
