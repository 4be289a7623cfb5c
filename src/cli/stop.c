/*
 * Runs outside, as the user whose jails they are. The mark comes first, so that nothing new gets
 * into the queue. Then it ends what it finds until a look finds nothing, and reports only what a
 * later look no longer found.
 */
#include "cli/stop.h"

#include <poll.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/control.h"
#include "job/stop_mark.h"
#include "policy/audit.h"
#include "run/presence.h"
#include "run/project_lock.h"
#include "run/running.h"

#define STOP_VERSION 1
#define ANSWER_TIMEOUT_MS 1000
#define PAUSE_MS 300	 /* between looks, and a tenth of the time so far */
#define NOTICE_MS 6000	 /* until it says what it waits for */
#define LOCK_MS 8000	 /* for a jail of which only the lock tells */
#define GIVE_UP_MS 90000 /* Slurm's KillWait is 30 seconds by default */

struct stop {
	struct control *control;
	long long began;
	/* All that was seen, by id. Each has a "result": "ended", "left" or "silent". */
	struct json_object *jails, *jobs;
	char *silent; /* the record of one jail that was silent at the last look */
	bool slurm_failed;
};

/* Adds each project that now has the mark, or is now without it, to @projects. */
static void mark(struct control *control, bool stopped, struct json_object *projects)
{
	strv_each(state, &control->states) {
		auto_free char *project = control_project(*state);
		struct err err;

		if (!project && !control->all_projects)
			project = xstrdup(control->policy.project);
		if (stop_mark_write(*state, stopped) == 0) {
			json_object_array_add(projects, json_new_text(project ?: *state));
			continue;
		}
		err_errno(&err, "cannot %s new jobs: cannot change the mode of %s",
			  stopped ? "refuse" : "allow", *state);
		err_remedy(&err, "run this on a host that can write there");
		control_fail(control, &err);
	}
}

static void record(const struct control *control, const struct cli *cli)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "only", control->jail);
	json_add_bool(fields, "for_user", json_get_str(cli->extra, "user"));
	strv_each(state, &control->states) {
		auto_free char *project = control_project(*state);
		struct policy policy = control_policy_of(control, *state, project);
		struct err err;

		if (project && audit_write_anyway(&policy, cli->action_name, fields, &err) < 0)
			err_report(STDERR_FILENO, "sjail: warning: this is not on record", &err);
	}
}

static void presume(struct json_object *seen, const char *result)
{
	json_object_object_foreach(seen, id, item) {
		(void)id;
		json_add_str(item, "result", result);
	}
}

/* Returns the count of jails that still run. */
static size_t end_jails(struct stop *stop)
{
	auto_json struct json_object *jails = NULL;
	struct control *control = stop->control;
	size_t left = 0;

	/* The look comes first, or a jail that ends at once would go unreported. */
	jails = control_jails(control, ANSWER_TIMEOUT_MS);
	strv_each(state, &control->states)
		if (!control->jail)
			(void)presence_stop_all(*state);
	presume(stop->jails, "ended");
	free(take_ptr(&stop->silent));
	for (size_t i = 0; i < json_object_array_length(jails); i++) {
		struct json_object *jail = json_object_array_get_idx(jails, i), *shown;
		const char *id = json_get_str(jail, "jail");

		if (!id || json_get_str(jail, "job"))
			continue;
		shown = json_get(stop->jails, id, json_type_object);
		if (!shown) {
			shown = control_show_jail(jail);
			json_object_object_add(stop->jails, id, shown);
		}
		json_add_str(shown, "result", running_is_silent(jail) ? "silent" : "left");
		left += !running_is_silent(jail);
		if (running_is_silent(jail))
			str_replace(&stop->silent, xstrdup(json_get_str(jail, "record")));
		if (json_get_bool(jail, "local"))
			presence_stop_local((pid_t)json_get_int(jail, "pid", 0), stop->began);
		else if (control->jail)
			(void)presence_stop_one(jail);
	}
	return left;
}

static void note_left(struct stop *stop, const struct queue *queue)
{
	for (const struct queued_job *job = queue->v; job && job < queue->v + queue->n; job++) {
		auto_free char *key = xasprintf("%s %s", job->id, job->cluster ?: "");

		if (!json_get(stop->jobs, key, json_type_object))
			json_object_object_add(stop->jobs, key, control_show_job(job));
		json_add_str(json_get(stop->jobs, key, json_type_object), "result", "left");
	}
}

static size_t end_jobs(struct stop *stop)
{
	auto_queue struct queue queue = { 0 }, forced = { 0 };
	bool whole;

	if (stop->slurm_failed)
		return 0;
	whole = control_jobs(stop->control, &queue) == 0;
	queue_cancel(&queue, &stop->control->policy);
	whole &= control_forced_jobs(stop->control, &forced) == 0;
	queue_cancel(&forced, &stop->control->policy);
	/* Each try may take a minute. One cluster's silence must not spare another's jobs. */
	stop->slurm_failed = !whole && !queue.n && !forced.n;
	if (whole)
		presume(stop->jobs, "ended");
	note_left(stop, &queue);
	note_left(stop, &forced);
	return queue.n + forced.n;
}

/* A jail of an older release, or one that found no room for its record, shows only by its lock. */
static int check_unlocked(const struct control *control, struct err *err)
{
	strv_each(state, &control->states) {
		auto_free char *project = control_project(*state);
		struct policy policy = control_policy_of(control, *state, project ?: *state);

		if (control->jail || project_lock_check(&policy, err) == 0)
			continue;
		err_set(err, "a jail of %s is still running, on a host that is not known",
			policy.project);
		return err_remedy(err,
				  "`sjail --log --event start` shows the hosts: end it there, "
				  "or if its host is down, remove %s/" PROJECT_LOCK_FILE,
				  *state);
	}
	return 0;
}

/* Jobs are looked at after jails, since a jail may submit one as it ends. */
static void end_all(struct stop *stop)
{
	long long last_jail = stop->began;
	bool said = false;

	for (;;) {
		long long spent = clock_ms() - stop->began;
		size_t jails = end_jails(stop);
		struct err err;
		bool locked = !jails && check_unlocked(stop->control, &err) < 0;
		size_t jobs = end_jobs(stop);

		if (jails)
			last_jail = clock_ms();
		if (spent > GIVE_UP_MS ||
		    (!jails && !jobs && spent >= PRESENCE_SETTLE_MS &&
		     (!locked || stop->began + spent - last_jail > LOCK_MS))) {
			if (locked)
				control_fail(stop->control, &err);
			return;
		}
		if (!said && spent > NOTICE_MS && jails + jobs) {
			dprintf(STDERR_FILENO,
				"sjail: waiting for %zu jail(s) and %zu job(s) to end\n", jails,
				jobs);
			said = true;
		}
		(void)poll(NULL, 0, PAUSE_MS + (int)(spent / 10));
	}
}

static void add_text(struct buf *out, const char *before, const char *text)
{
	buf_add_str(out, before);
	text_escape(out, text ?: "?");
}

/* Adds @seen to @report as the array @name, and to @out. Returns the count that may still run. */
static size_t add_results(struct json_object *report, struct buf *out, const char *name,
			  struct json_object *seen)
{
	struct json_object *list = json_object_new_array();
	size_t left = 0;

	json_object_object_add(report, name, list);
	json_object_object_foreach(seen, id, item) {
		const char *result = json_get_str(item, "result"), *job = json_get_str(item, "job");
		bool ended = streq(result, "ended"), silent = streq(result, "silent");

		json_object_array_add(list, json_object_get(item));
		buf_add_str(out, ended ? "ended" : silent ? "no sign of life from" : "NOT ended:");
		add_text(out, job ? " job " : " jail ", job ?: id);
		add_text(out, job ? ", named " : " on ", json_get_str(item, job ? "name" : "host"));
		buf_add_str(out,
			    silent ? ": its host is down, or cannot reach your state\n" : "\n");
		left += !ended;
	}
	return left;
}

static void add_projects(struct buf *out, struct json_object *projects, const char *text)
{
	for (size_t i = 0; i < json_object_array_length(projects); i++) {
		text_escape(out, json_as_str(json_object_array_get_idx(projects, i)));
		buf_add_str(out, text);
	}
}

static int finish(const struct cli *cli, const struct control *control, struct json_object *report,
		  const struct buf *out, struct err *err)
{
	json_add_int(report, "version", STOP_VERSION);
	json_add_bool(report, "complete", !control->reported.n);
	if ((cli->json ? cli_print_json(report, err) : cli->quiet ? 0 : cli_print(out, err)) < 0)
		return -1;
	return control->reported.n ? EXIT_SJAIL : 0;
}

static int open_projects(struct control *control, const struct cli *cli, struct err *err)
{
	return control_open(control, cli, json_get_str(cli->extra, "user") && !cli->request.project,
			    err);
}

static int refuse_unknown(const struct control *control, struct err *err)
{
	err_set(err, "no jail has run in %s", control->policy.project);
	return err_remedy(err, "name the project with -C DIR; `sjail --status` shows what runs");
}

/* Jails and jobs outlive a state directory that was deleted. The mark needs a new one. */
static int remake_state(struct control *control, struct err *err)
{
	auto_json struct json_object *jails = control_jails(control, ANSWER_TIMEOUT_MS);
	auto_queue struct queue queue = { 0 };

	(void)control_jobs(control, &queue);
	if (!json_object_array_length(jails) && !queue.n)
		return refuse_unknown(control, err);
	(void)file_make_dirs(control->policy.project_state, 0700);
	strv_push(&control->states, control->policy.project_state);
	return 0;
}

int stop_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_json struct json_object *jails = json_object_new_object();
	auto_json struct json_object *jobs = json_object_new_object();
	struct json_object *projects = json_object_new_array();
	auto_control struct control control = { 0 };
	struct stop stop = { .control = &control, .jails = jails, .jobs = jobs };
	auto_buf struct buf out = { 0 };
	auto_free char *silent = NULL;
	size_t left;

	json_object_object_add(report, "stopped", projects);
	if (open_projects(&control, cli, err) < 0 ||
	    (!control.all_projects && !control.states.n && remake_state(&control, err) < 0))
		return -1;
	if (!control.jail)
		mark(&control, true, projects);
	stop.began = clock_ms();
	end_all(&stop);
	silent = stop.silent;
	left = add_results(report, &out, "jails", jails);
	left += add_results(report, &out, "jobs", jobs);
	if (!out.len && control.jail) {
		err_set(err, "no running jail or unfinished job has the jail id %s", control.jail);
		return err_remedy(err, "`sjail --status` shows the ids, and -C names the project");
	}
	if (!out.len && !control.reported.n)
		buf_add_str(&out, "no jail or job was running\n");
	add_projects(&out, projects, " takes no new jobs until `sjail --resume`\n");
	record(&control, cli);
	if (left) {
		err_set(err, "%zu jail(s) or job(s) may still be running", left);
		if (silent)
			err_remedy(err,
				   "run this on the silent jail's host; if that is down, remove %s",
				   silent);
		else
			err_remedy(err, "watch `sjail --status`, and run this again");
		control_fail(&control, err);
	}
	return finish(cli, &control, report, &out, err);
}

int resume_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *projects = json_object_new_array();
	auto_control struct control control = { 0 };
	auto_buf struct buf out = { 0 };

	json_object_object_add(report, "resumed", projects);
	if (open_projects(&control, cli, err) < 0)
		return -1;
	if (!control.all_projects && !control.states.n)
		return refuse_unknown(&control, err);
	for (size_t i = control.states.n; i--;)
		if (stop_mark_read(control.states.v[i]) == 0)
			strv_remove(&control.states, i);
	if (!control.states.n)
		buf_add_str(&out, "nothing was stopped\n");
	mark(&control, false, projects);
	add_projects(&out, projects, " takes jobs again\n");
	if (!control.reported.n)
		record(&control, cli);
	return finish(cli, &control, report, &out, err);
}
