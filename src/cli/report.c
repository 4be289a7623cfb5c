/* Gathers a run's report as JSON. A part that cannot be had is named, and hides no other. */
#include "cli/report.h"

#include <time.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "cli/enclosing.h"
#include "policy/asked.h"
#include "policy/audit.h"
#include "policy/helper_env.h"
#include "policy/load.h"
#include "run/checkpoint/checkpoint.h"
#include "run/hosts.h"
#include "run/job_history.h"
#include "run/queue.h"

#define REPORT_VERSION 1
#define ITEMS_MAX 1000
#define SLURM_TIMEOUT_MS 60000
#define SLURM_TIMEOUT_AT_END_MS 5000 /* the user is waiting for the prompt */
#define BUDGET_BYTES_MAX 4096

struct gathering {
	struct hosts hosts;
	struct job_history jobs;
	struct json_object *protected; /* by path */
};

static struct json_object *add_list(struct json_object *parent, const char *key)
{
	struct json_object *list = json_object_new_array();

	json_object_object_add(parent, key, list);
	return list;
}

static void add_values(struct json_object *parent, const char *key, struct json_object *map)
{
	struct json_object *list = add_list(parent, key);

	json_object_object_foreach(map, name, value) {
		(void)name;
		json_object_array_add(list, json_object_get(value));
	}
}

static void add_fault(struct json_object *report, const char *part, const struct err *err)
{
	json_add_text(json_get(report, "unknown", json_type_object), part, err->cause);
}

static void note_protected(struct json_object *files, struct json_object *record)
{
	static const char *const events[] = { "protected", "set-aside", "mount-lost", "git-config",
					      NULL };
	const char *event = json_get_str(record, "event") ?: "";
	const char *path = json_get_str(record, "path");
	struct json_object *item;

	/* That a file was set aside says more than that it was created. */
	if (!path || !text_matches(event, events) ||
	    json_object_object_length(files) == ITEMS_MAX ||
	    json_get_str(json_get(files, path, json_type_object), "now") ||
	    streq(json_get_str(record, "exposed") ?: "", "none"))
		return;
	item = json_object_new_object();
	json_add_text(item, "path", path);
	json_add_text(item, "change", json_get_str(record, "change") ?: event);
	json_add_text(item, "now", json_get_str(record, "now"));
	json_object_object_add(files, path, item);
}

static bool note_record(struct json_object *record, void *context)
{
	struct gathering *gathering = context;

	if (streq(json_get_str(record, "jail") ?: "", gathering->hosts.jail)) {
		job_history_note(&gathering->jobs, record);
		note_protected(gathering->protected, record);
	}
	return hosts_note(record, &gathering->hosts);
}

static void add_run(struct json_object *report, const struct policy *policy, const struct run *run)
{
	json_add_int(report, "version", REPORT_VERSION);
	json_add_text(report, "project", policy->project);
	json_add_text(report, "jail", run->jail);
	json_add_text(report, "host", run->host);
	json_add_text(report, "command", run->command);
	json_add_text(report, "profile", run->profile);
	json_add_str(report, "state", run_state_name(run->state));
	json_add_int(report, "started", run->started);
	if (run->ended)
		json_add_int(report, "ended", run->ended);
	if (run->state != RUN_LOST)
		json_add_int(report, "seconds", (run->ended ?: time(NULL)) - run->started);
	if (run->status >= 0)
		json_add_int(report, "status", run->status);
	if (run->signal)
		json_add_int(report, "signal", run->signal);
	json_add_text(report, "reason", run->reason);
	json_object_object_add(report, "unknown", json_object_new_object());
}

static void add_from_log(struct json_object *report, const struct policy *policy,
			 const struct run *run, int timeout_ms)
{
	struct gathering gathering = { .protected = json_object_new_object() };
	struct json_object *hosts = json_object_new_object();
	struct err err;

	hosts_init(&gathering.hosts, policy, run->jail);
	job_history_init(&gathering.jobs, policy, run, timeout_ms);
	if (audit_read(policy, run->started, note_record, &gathering, &err) < 0)
		add_fault(report, "log", &err);
	if (job_history_list(&gathering.jobs, add_list(report, "jobs"), &err) < 0)
		add_fault(report, "jobs", &err);
	add_values(hosts, "reached", gathering.hosts.reached);
	add_values(hosts, "refused", gathering.hosts.refused);
	json_add_int(hosts, "unlisted",
		     gathering.hosts.more_reached + gathering.hosts.more_refused);
	json_object_object_add(report, "hosts", hosts);
	add_values(report, "protected", gathering.protected);
	json_object_put(gathering.protected);
	job_history_free(&gathering.jobs);
	hosts_free(&gathering.hosts);
}

static void add_files(struct json_object *report, const struct policy *policy,
		      const struct run *run)
{
	struct err err;
	struct json_object *files = checkpoint_changes(policy, run->jail, ITEMS_MAX, &err);

	if (files)
		json_object_object_add(report, "files", files);
	else if (err.errnum != ENOENT)
		add_fault(report, "files", &err);
}

static void add_requests(struct json_object *report, struct json_object *requests,
			 const struct err *err)
{
	if (requests)
		json_object_object_add(report, "requests", requests);
	else
		add_fault(report, "requests", err);
}

static bool has_budget(const struct policy *policy)
{
	const struct slurm_limits *limits = &policy->slurm.limits;

	return policy->slurm.enabled &&
	       (limits->queued_jobs >= 0 || limits->cpu_hours_per_day >= 0 ||
		limits->gpu_hours_per_day >= 0 || limits->per_user.queued_jobs >= 0 ||
		limits->per_user.cpu_hours_per_day >= 0 || limits->per_user.gpu_hours_per_day >= 0);
}

/* The chaperon counts, so this is what the next submission would be told. */
static int add_budget(struct json_object *report, const struct policy *policy, char *const *env,
		      struct err *err)
{
	auto_fd int frozen = policy_to_fd(policy, err);
	const int fds[HELPER_FD_POLICY + 1] = { -1, -1, STDERR_FILENO,
						-1, [HELPER_FD_POLICY] = frozen };
	auto_json struct json_object *answer = NULL;
	auto_strv struct strv helper_env = { 0 };
	auto_buf struct buf text = { 0 };

	if (frozen < 0)
		return -1;
	helper_env_make(&helper_env, policy, env);
	if (spawn_capture(&(struct spawn){ .path = CHAPERON_PATH,
					   .argv = (char *[]){ "sjail-chaperon", "--describe",
							       "budget", NULL },
					   .env = helper_env.v,
					   .fds = fds,
					   .fd_count = ARRAY_LEN(fds) },
			  &text, BUDGET_BYTES_MAX, SLURM_TIMEOUT_MS, err) != 0)
		return err_set(err, "the budget could not be counted");
	answer = json_parse(buf_str(&text), text.len, err);
	if (!answer)
		return -1;
	json_object_object_add(report, "budget",
			       json_object_get(json_get(answer, "budget", json_type_array)));
	return 0;
}

/* The limits and the agent's background hosts need the policy that a new jail would get. */
static void gather(struct json_object *report, const struct cli *cli, struct policy *state,
		   const struct run *run)
{
	auto_policy struct policy whole = { 0 };
	struct cli there = *cli;
	struct err err;

	add_run(report, state, run);
	there.request.project = state->project;
	there.request.profile = run->profile;
	if (cli_policy(&there, &whole, &err) < 0 ||
	    (has_budget(&whole) && add_budget(report, &whole, cli->request.env, &err) < 0))
		add_fault(report, "budget", &err);
	json_object_put(state->agent.section);
	state->agent.section = json_object_get(whole.agent.section);
	if (queue_prepare(state, cli->request.env, &err) < 0)
		state->slurm.enabled = false;
	add_files(report, state, run);
	add_from_log(report, state, run, SLURM_TIMEOUT_MS);
	add_requests(report, asked_report(state, false, &err), &err);
}

int report_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_free char *project = enclosing_project(cli);
	struct policy_request request = cli->request;
	auto_policy struct policy policy = { 0 };
	auto_run struct run run = { 0 };
	auto_buf struct buf out = { 0 };

	if (project)
		request.project = project;
	if (check_outside_jail(cli, err) < 0 || policy_load_state(&policy, &request, err) < 0 ||
	    runs_find(&run, &policy, json_get_str(cli->extra, "jail"), err) < 0)
		return -1;
	gather(report, cli, &policy, &run);
	report_format(&out, report, cli->verbose);
	if ((cli->json ? cli_print_json(report, err) : cli_print(&out, err)) < 0)
		return -1;
	return json_object_object_length(json_get(report, "unknown", json_type_object)) ?
		       EXIT_SJAIL :
		       0;
}

void report_at_end(const struct policy *policy)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_run struct run run = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;

	if (runs_find(&run, policy, policy->jail_id, &err) < 0)
		return;
	add_run(report, policy, &run);
	add_files(report, policy, &run);
	add_from_log(report, policy, &run, SLURM_TIMEOUT_AT_END_MS);
	add_requests(report, asked_open(policy, &err), &err);
	report_format_brief(&out, report);
	(void)fd_write_all(STDERR_FILENO, out.data, out.len);
}
