#include "cli/control.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/enclosing.h"
#include "cli/log_user.h"
#include "job/ledger.h"
#include "policy/load.h"
#include "policy/state.h"
#include "run/running.h"

static bool forces_jobs(const struct policy *policy)
{
	const struct policy *rules = policy->enforced;

	return rules && (rules->site.users.n || rules->site.groups.n || rules->site.accounts.n ||
			 rules->site.partitions.n || rules->site.qos.n);
}

/* A damaged config must not keep anyone from stopping a jail. */
static int load_own(struct control *control, const struct cli *cli, struct err *err)
{
	auto_free char *project = control->all_projects ? xstrdup("/") : enclosing_project(cli);
	struct policy_request request = cli->request;

	if (project)
		request.project = project;
	if (policy_load_state(&control->policy, &request, err) == 0)
		return 0;
	if (request.config || request.no_config)
		return -1;
	err_report(STDERR_FILENO, "sjail: warning: your config is left out", err);
	policy_free(&control->policy);
	request.no_config = true;
	return policy_load_state(&control->policy, &request, err);
}

/* Root gets Slurm's answers from the site's clients, not from those that the user's config names.
 */
static int load_users(struct control *control, const struct cli *cli, const char *user,
		      struct err *err)
{
	struct policy_request plain = { .project = "/",
					.no_config = true,
					.env = (char *[]){ NULL } };
	auto_policy struct policy site = { 0 };

	if (log_user_become(cli, user, &control->policy, err) < 0 ||
	    policy_load_state(&site, &plain, err) < 0)
		return -1;
	str_replace(&control->policy.slurm.bindir, take_ptr(&site.slurm.bindir));
	control->site_forces = forces_jobs(&site);
	return 0;
}

static bool has_project(const struct control *control, const char *project_state)
{
	return control->all_projects ||
	       streq(path_base(project_state), path_base(control->policy.project_state));
}

static bool has_jail(const struct control *control, const char *jail)
{
	return !control->jail || (jail && starts_with(jail, control->jail));
}

int control_open(struct control *control, const struct cli *cli, bool all_projects, struct err *err)
{
	const char *user = json_get_str(cli->extra, "user");
	auto_strv struct strv states = { 0 };

	control->all_projects = all_projects;
	control->jail = json_get_str(cli->extra, "jail");
	if ((user ? load_users(control, cli, user, err) : load_own(control, cli, err)) < 0)
		return -1;
	control->site_forces |= forces_jobs(&control->policy);
	/* "/" stood in for a project. No client would be trusted if a jail could write all that. */
	if (all_projects) {
		str_replace(&control->policy.project, xstrdup("/nonexistent"));
		str_replace(&control->policy.real_project, xstrdup("/nonexistent"));
	}
	if (queue_prepare(&control->policy, cli->request.env, err) < 0) {
		control->policy.slurm.enabled = false;
		control_fail(control, err);
	}
	if (log_user_projects(&control->policy, &states, err) < 0)
		control_fail(control, err);
	/* A listing may be older than a project that another host has just made. */
	if (!all_projects && !strv_has(&states, control->policy.project_state) &&
	    access(control->policy.project_state, F_OK) == 0)
		strv_push(&states, control->policy.project_state);
	strv_each(state, &states)
		if (has_project(control, *state))
			strv_push(&control->states, *state);
	return 0;
}

void control_free(struct control *control)
{
	policy_free(&control->policy);
	strv_free(&control->states);
	strv_free(&control->reported);
}

void control_fail(struct control *control, const struct err *err)
{
	if (strv_has(&control->reported, err->cause))
		return;
	strv_push(&control->reported, err->cause);
	err_report(STDERR_FILENO, "sjail", err);
}

struct policy control_policy_of(const struct control *control, char *state, char *project)
{
	struct policy policy = control->policy;

	policy.project_state = state;
	policy.project = policy.real_project = project;
	policy.fs.rw = (struct rules){ 0 };
	policy.fs.host_tmp = false;
	return policy;
}

struct json_object *control_jails(struct control *control, int timeout_ms)
{
	auto_json struct json_object *all = json_object_new_array();
	struct json_object *chosen = json_object_new_array();
	struct err err;

	if (running_list(all, &control->policy, timeout_ms, &err) < 0)
		control_fail(control, &err);
	for (size_t i = 0; i < json_object_array_length(all); i++) {
		struct json_object *jail = json_object_array_get_idx(all, i);

		if (has_jail(control, json_get_str(jail, "jail")) &&
		    (control->all_projects || running_in_project(jail, &control->policy)))
			json_object_array_add(chosen, json_object_get(jail));
	}
	return chosen;
}

bool control_used_slurm(const struct control *control)
{
	strv_each(state, &control->states)
		if (ledger_was_used(*state))
			return true;
	return control->site_forces && control->states.n;
}

int control_forced_jobs(struct control *control, struct queue *queue)
{
	struct err err;
	int result = 0;

	if (!control->site_forces || control->jail)
		return 0;
	strv_each(state, &control->states) {
		struct policy policy = control_policy_of(control, *state, *state);

		if (queue_of_forced(queue, &policy, &err) == 0)
			continue;
		control_fail(control, &err);
		result = -1;
	}
	return result;
}

int control_jobs(struct control *control, struct queue *queue)
{
	const struct queue_filter filter = { .project_state = control->all_projects ?
								      NULL :
								      control->policy.project_state,
					     .jail = control->jail };
	struct err err;

	if (queue_list(queue, &control->policy, &filter, &err) == 0)
		return 0;
	if (control_used_slurm(control))
		control_fail(control, &err);
	return -1;
}

char *control_project(const char *project_state)
{
	auto_free char *record = path_join(project_state, STATE_OWNER_FILE);

	return state_read_record(record);
}

struct json_object *control_show_jail(struct json_object *jail)
{
	static const char *const inner[] = { "version",	  "local",	   "record",
					     "pid_space", "project_state", NULL };
	struct json_object *shown = json_object_new_object();

	json_object_object_foreach(jail, key, value)
		if (!text_matches(key, inner))
			json_object_object_add(shown, key, json_object_get(value));
	return shown;
}

struct json_object *control_show_job(const struct queued_job *job)
{
	auto_free char *project = control_project(job->project_state);
	struct json_object *shown = json_object_new_object();

	json_add_text(shown, "job", job->id);
	json_add_text(shown, "cluster", job->cluster);
	json_add_text(shown, "state", job->state);
	json_add_text(shown, "jail", job->jail);
	json_add_text(shown, "name", job->name);
	json_add_text(shown, "nodes", job->nodes[0] ? job->nodes : NULL);
	json_add_text(shown, "project", project);
	return shown;
}
