/* From the command line to a running jail, or to its plan. */
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/enclosing.h"
#include "cli/grant.h"
#include "cli/introduction.h"
#include "cli/missing.h"
#include "cli/report.h"
#include "jail/supervisor/jail.h"
#include "jail/supervisor/stop_signal.h"
#include "job/end_record.h"
#include "job/stray_writes.h"
#include "plan/agent/agent.h"
#include "plan/prompt.h"
#include "plan/repo.h"
#include "plan/store.h"
#include "plan/view.h"
#include "policy/audit.h"
#include "policy/helper_env.h"
#include "policy/profile.h"
#include "run/checkpoint/checkpoint.h"
#include "run/presence.h"
#include "run/project_lock.h"
#include "run/protected_changes.h"
#include "run/software_notices.h"

/* Runs inside, with the number of modules, the modules and the command as its arguments. */
static const char module_loader[] =
	"sjail_bin=${PATH%%:*}\n"
	"for sjail_init in \"${MODULESHOME-}/init/bash\" /etc/profile.d/{*lmod,modules}.sh; do\n"
	"	declare -F module >/dev/null && break\n"
	"	[[ ! -r $sjail_init ]] || . \"$sjail_init\" >&2\n"
	"done\n"
	"if ! declare -F module >/dev/null; then\n"
	"	echo 'sjail: your config lists modules, but there is no module command' >&2\n"
	"	echo '  fix: start sjail from a shell that has one, or empty the list' >&2\n"
	"	exit 125\n"
	"fi\n"
	"for sjail_module in \"${@:2:$1}\"; do\n"
	"	module load \"$sjail_module\" >&2 </dev/null && continue\n"
	"	echo \"sjail: cannot load the module $sjail_module\" >&2\n"
	"	echo '  fix: check \"modules\" in your config against module avail' >&2\n"
	"	exit 125\n"
	"done\n"
	"[[ $PATH == \"$sjail_bin\":* ]] || PATH=$sjail_bin:$PATH\n"
	"exec -- \"${@:$1+2}\"\n";

int dry_run_command(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	auto_json struct json_object *view = NULL;

	if (cli->inside)
		return cli_print_view(cli, cli->inside, err);
	if (cli_plan(cli, &policy, &plan, err) < 0)
		return -1;
	view = view_plan(&plan, &policy);
	return cli_print_view(cli, view, err);
}

static void say(const struct buf *text)
{
	(void)fd_write_all(STDERR_FILENO, text->data, text->len);
}

static void say_start(const struct cli *cli, const struct plan *plan, const struct policy *policy)
{
	auto_json struct json_object *view = cli->verbose ? view_plan(plan, policy) : NULL;
	auto_buf struct buf out = { 0 };

	if (view)
		view_format(&out, view);
	software_notices(&out, plan, policy, cli->request.env, cli->quiet);
	if (!cli->quiet) {
		enclosing_notice(&out, cli, policy);
		missing_notice(&out, cli, policy, plan);
		repo_report_unmapped(&out, policy, plan);
		buf_add_str(&out, "sjail: ");
		view_format_summary(&out, plan, policy);
		buf_add_char(&out, '\n');
		introduction_add(&out, plan, policy);
	}
	say(&out);
}

/* Arguments may hold secrets, so only the command's name is recorded. */
static int audit_start(const struct plan *plan, const struct policy *policy, const char *command,
		       struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "command", command);
	json_add_text(fields, "project", policy->project);
	json_add_str(fields, "home", view_home_mode(plan, policy));
	json_add_str(fields, "network", view_net_mode(policy->net.mode));
	json_add_text(fields, "profile", policy->agent.name);
	return audit_write(policy, "start", fields, err);
}

void run_build_argv(struct strv *argv, const struct cli *cli, const struct policy *policy)
{
	if (policy->modules.n) {
		strv_extend(argv,
			    (char *[]){ "/bin/bash", "-c", (char *)module_loader, "sjail", NULL });
		strv_pushf(argv, "%zu", policy->modules.n);
		rules_each(rule, &policy->modules)
			strv_push(argv, rule->value);
	}
	agent_command(argv, policy, cli->command);
	if (!cli->command[0])
		strv_push(argv, policy->shell);
}

static int run_jail(const struct cli *cli, struct plan *plan, const struct policy *policy,
		    struct err *err)
{
	struct jail_spec spec = { .policy = policy, .plan = plan, .publish = cli->publish.v };
	auto_strv struct strv outside_env = { 0 };
	auto_strv struct strv helper_env = { 0 };
	auto_strv struct strv argv = { 0 };
	const char *callers_job = env_get(cli->request.env, "SLURM_JOB_ID");
	time_t started = time(NULL);
	int status;

	run_build_argv(&argv, cli, policy);
	if (!cli->command[0])
		prompt_mark_shell(plan, policy);
	profile_variables(policy, cli->request.env, &outside_env, NULL);
	spec.outside_env = strv_array(&outside_env);
	helper_env_make(&helper_env, policy, cli->request.env);
	if (cli->quiet)
		env_set(&helper_env, HELPER_QUIET_VARIABLE, "1");
	if (callers_job)
		env_set(&helper_env, HELPER_CALLERS_JOB_VARIABLE, callers_job);
	spec.helper_env = strv_array(&helper_env);
	spec.last_look = cli->quiet ? NULL : stray_writes_say_lost;
	status = jail_run(&spec, argv.v, err);
	if (status >= 0 && plan->proxy && !cli->quiet)
		report_denied_hosts(policy, started);
	return status;
}

/* Warnings of protected files are not left out by --quiet, and never change the exit status. */
static int run_watched(const struct cli *cli, struct plan *plan, const struct policy *policy,
		       struct err *err)
{
	__attribute__((cleanup(watch_free))) struct watch watch = { 0 };
	auto_fd __attribute__((unused)) int occupied = project_lock_hold(policy);
	auto_buf struct buf before = { 0 };
	auto_buf struct buf after = { 0 };
	struct err late;
	int status;

	if (checkpoint_start(policy, plan, cli->quiet, &before, err) < 0 ||
	    agent_prepare(plan, policy, &before, err) < 0 ||
	    watch_start(&watch, plan, policy, &before, err) < 0)
		return -1;
	say(&before);
	say_start(cli, plan, policy);
	status = run_jail(cli, plan, policy, err);
	if (watch_finish(&watch, policy, &after, &late) < 0)
		err_report(STDERR_FILENO, "sjail: warning", &late);
	if (!cli->quiet)
		stray_writes_report(&after, policy);
	say(&after);
	return status;
}

int run_command(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	struct presence presence;
	int status;

	if (cli_plan(cli, &policy, &plan, err) < 0 || store_remember(&policy, err) < 0 ||
	    plan_prepare(&plan, &policy, err) < 0 ||
	    audit_start(&plan, &policy, cli->command[0] ? cli->command[0] : policy.shell, err) <
		    0 ||
	    presence_start(&presence, &policy, err) < 0)
		return -1;
	status = run_watched(cli, &plan, &policy, err);
	if (status >= 0 && presence_was_stopped(&presence, &policy))
		status = stop_signal_fail(err);
	end_record_jail(&policy, status, err);
	presence_end(&presence);
	if (policy.agent.name && !cli->quiet && (status >= 0 || err->errnum == ECANCELED))
		report_at_end(&policy);
	return status < 0 ? -1 : status_to_exit(status);
}
