/* From the command line to a running jail, or to its plan. */
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/cli.h"
#include "jail/jail.h"
#include "jail/plan/view.h"
#include "policy/audit.h"

#define auto_policy __attribute__((cleanup(policy_free)))
#define auto_plan __attribute__((cleanup(plan_free)))

static int make_plan(const struct cli *cli, struct policy *policy, struct plan *plan,
		     struct err *err)
{
	if (getuid() == 0 || geteuid() == 0) {
		err_set(err,
			"refusing to run as root: file permissions would not hold in the jail");
		return err_remedy(err, "run sjail as an ordinary user");
	}
	if (cli_policy(cli, policy, err) < 0)
		return -1;
	return plan_build(plan, policy, cli->request.env, NULL, err);
}

static void format_plan(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	auto_json struct json_object *view = view_plan(plan, policy);

	buf_add_str(out, "project: ");
	text_escape(out, policy->project);
	buf_addf(out, "\nhome: %s\nnetwork: %s\nslurm: %s\nmounts:\n",
		 view_home_mode(policy->fs.home), view_net_mode(policy->net.mode),
		 plan->chaperon ? "through the chaperon" : "none");
	view_format_mounts(out, view);
	buf_add_str(out, "environment:");
	strv_each(entry, &plan->env) {
		auto_free char *name = env_name(*entry);

		buf_add_char(out, ' ');
		text_escape(out, name);
	}
	buf_add_char(out, '\n');
}

int dry_run_command(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	auto_json struct json_object *view = NULL;
	auto_buf struct buf out = { 0 };

	if (make_plan(cli, &policy, &plan, err) < 0)
		return -1;
	if (cli->json) {
		view = view_plan(&plan, &policy);
		return cli_print_json(view, err);
	}
	format_plan(&out, &plan, &policy);
	return cli_print(&out, err);
}

static void say_start(const struct cli *cli, const struct plan *plan, const struct policy *policy)
{
	auto_buf struct buf out = { 0 };

	if (cli->verbose)
		format_plan(&out, plan, policy);
	if (!cli->quiet) {
		buf_add_str(&out, "sjail: ");
		view_format_summary(&out, plan, policy);
		buf_add_char(&out, '\n');
	}
	(void)fd_write_all(STDERR_FILENO, out.data, out.len);
}

/* Arguments may hold secrets, so only the command's name is recorded. */
static int audit_start(const struct policy *policy, const char *command, struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "command", command);
	json_add_text(fields, "project", policy->project);
	json_add_str(fields, "home", view_home_mode(policy->fs.home));
	json_add_str(fields, "network", view_net_mode(policy->net.mode));
	json_add_text(fields, "profile", policy->agent.name);
	return audit_write(policy, "start", fields, err);
}

int run_command(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	auto_strv struct strv helper_env = { 0 };
	auto_strv struct strv argv = { 0 };
	struct jail_spec spec = { .policy = &policy, .plan = &plan };
	int status;

	if (make_plan(cli, &policy, &plan, err) < 0 || plan_prepare(&plan, &policy, err) < 0)
		return -1;
	strv_extend(&argv, cli->command);
	if (!argv.n)
		strv_push(&argv, policy.shell);
	if (audit_start(&policy, argv.v[0], err) < 0)
		return -1;
	say_start(cli, &plan, &policy);
	jail_helper_env(&helper_env, &policy, cli->request.env);
	spec.helper_env = strv_array(&helper_env);
	spec.outside_env = cli->request.env;
	status = jail_run(&spec, argv.v, err);
	return status < 0 ? -1 : status_to_exit(status);
}
