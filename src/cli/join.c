/* Choosing the jail to join, and the command to run there. */
#include "cli/join.h"

#include <limits.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "cli/control.h"
#include "jail/supervisor/guest.h"
#include "plan/prompt.h"
#include "run/running.h"

#define ANSWER_TIMEOUT_MS 8000

/* The latest login jail. A record that a killed jail left is silent. */
static struct json_object *find_latest(struct control *control)
{
	auto_json struct json_object *jails = control_jails(control, ANSWER_TIMEOUT_MS);
	struct json_object *latest = NULL;

	for (size_t i = 0; i < json_object_array_length(jails); i++) {
		struct json_object *jail = json_object_array_get_idx(jails, i);

		if (!running_is_silent(jail) && !json_get_str(jail, "job") &&
		    json_get_int(jail, "started", 0) >= json_get_int(latest, "started", 0))
			latest = jail;
	}
	return json_object_get(latest);
}

static int knock(struct guest *guest, struct json_object *jail, const char *command,
		 struct err *err)
{
	const char *id = json_get_str(jail, "jail") ?: "?",
		   *host = json_get_str(jail, "host") ?: "";
	char here[HOST_NAME_MAX + 1] = "";

	(void)gethostname(here, sizeof(here) - 1);
	if (!streq(host, here)) {
		err_set(err, "jail %s runs on %s, and can be joined only there", id, host);
		return err_remedy(err, "log in to %s, and run `sjail --join --jail %s`", host, id);
	}
	if (json_get_bool(jail, "local")) {
		if (guest_knock(guest, (pid_t)json_get_int(jail, "pid", 0), command, err) == 0)
			return 0;
	} else {
		err_set(err, "%s", json_get_str(jail, "error") ?: "it does not answer");
		err_remedy(err, "`sjail --status` shows its state");
	}
	return err_prefix(err, "cannot join jail %s", id);
}

static int find_way_in(struct guest *guest, const struct cli *cli, struct err *err)
{
	bool any_project = json_get_str(cli->extra, "jail") && !cli->request.project;
	auto_control struct control control = { 0 };
	auto_json struct json_object *jail = NULL;
	long long began = clock_ms();

	if (control_open(&control, cli, any_project, err) < 0)
		return -1;
	jail = find_latest(&control);
	if (!jail) {
		running_settle(began);
		jail = find_latest(&control);
	}
	if (jail)
		return knock(guest, jail, cli->command[0], err);
	if (control.jail)
		err_set(err, "jail %s is not running", control.jail);
	else
		err_set(err, "%s has no running jail", control.policy.project);
	return err_remedy(err, "`sjail --status` lists your jails, and `sjail` starts a new one");
}

/* Only what belongs to this shell differs from the jail's first command. */
static void describe_command(struct guest *guest, const struct cli *cli)
{
	const char *terminal_type = env_get(cli->request.env, "TERM");
	auto_free char *cwd = getcwd(NULL, 0);

	run_build_argv(&guest->launch.argv, cli, &guest->policy);
	if (!cli->command[0]) {
		struct plan variables = { .env = guest->launch.env };

		prompt_mark_shell(&variables, &guest->policy);
		guest->launch.env = variables.env;
	}
	if (terminal_type && (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)))
		env_set(&guest->launch.env, "TERM", terminal_type);
	if (cwd && !cli->request.project && path_within(cwd, guest->policy.real_project))
		str_replace(&guest->launch.cwd,
			    xasprintf("%s%s", guest->policy.project,
				      cwd + strlen(guest->policy.real_project)));
}

int join_command(const struct cli *cli, struct err *err)
{
	auto_guest struct guest guest = GUEST_EMPTY;
	int status;

	if (json_object_object_length(cli->request.flags) || cli->request.profile || cli->json) {
		err_set(err, "--join takes the running jail as it is, so it takes no such option");
		return err_remedy(err, "leave out all but -C, --jail and -q; --grant and its kin "
				       "change a running jail");
	}
	if (find_way_in(&guest, cli, err) < 0)
		return -1;
	describe_command(&guest, cli);
	if (!cli->quiet) {
		auto_buf struct buf line = { 0 };

		buf_addf(&line, "sjail: joining jail %s of ", guest.policy.jail_id);
		text_escape(&line, guest.policy.project);
		buf_add_char(&line, '\n');
		(void)fd_write_all(STDERR_FILENO, line.data, line.len);
	}
	stall_watchdog_stop();
	status = guest_run(&guest, err);
	return status < 0 ? -1 : status_to_exit(status);
}
