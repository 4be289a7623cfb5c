/* The one table of sjail's flags. The parser and --help-all both come from it. */
#include "cli/flags.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/check_config.h"
#include "cli/doctor.h"
#include "cli/grant_push.h"
#include "cli/init_config.h"
#include "cli/join.h"
#include "cli/log.h"
#include "cli/missing.h"
#include "cli/report.h"
#include "cli/selftest.h"
#include "cli/state_commands.h"
#include "cli/status.h"
#include "cli/stop.h"
#include "cli/undo.h"
#include "jail/supervisor/publish.h"

static struct json_object *member(struct json_object *object, const char *key, enum json_type type)
{
	struct json_object *found = key ? json_get(object, key, type) : object;

	if (!found) {
		found = type == json_type_array ? json_object_new_array() :
						  json_object_new_object();
		json_object_object_add(object, key, found);
	}
	return found;
}

void cli_flags_append(struct json_object *flags, const char *section, const char *key,
		      const char *value)
{
	struct json_object *parent = member(flags, section, json_type_object);

	json_object_array_add(member(parent, key, json_type_array), json_object_new_string(value));
}

static int store_item(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	(void)err;
	cli_flags_append(cli->request.flags, flag->section, flag->key, value);
	return 0;
}

static int store_path(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	auto_free char *path = cli_absolute(value, cli->request.env, err);

	return path ? store_item(cli, flag, path, err) : -1;
}

/* A mistyped path would otherwise be passed over, as one in a config file is. */
static int store_tree(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	auto_free char *path = cli_absolute(value, cli->request.env, err);

	if (!path)
		return -1;
	if (access(path, F_OK) < 0) {
		err_errno(err, "--%s %s", flag->name, value);
		return err_remedy(err, "check the spelling, or %s",
				  cli->inside ? "ask the user for it with --request" :
						"make it first");
	}
	return store_item(cli, flag, path, err);
}

/* The choices come from the table of keys. */
char *flag_value_text(const struct flag *flag)
{
	auto_buf struct buf text = { 0 };
	auto_free char *name = NULL;

	if (!flag->choice)
		return xstrdup(flag->value);
	name = flag->section ? xasprintf("%s.%s", flag->section, flag->key) : xstrdup(flag->key);
	for (const struct choice *choice = key_find(name)->choices; choice->name; choice++)
		buf_addf(&text, "%s%s", text.len ? "|" : "", choice->name);
	return buf_take(&text);
}

static int store_choice(struct cli *cli, const struct flag *flag, const char *value,
			struct err *err)
{
	auto_free char *text = flag_value_text(flag);
	auto_strv struct strv choices = { 0 };

	strv_split(&choices, text, "|");
	if (!strv_has(&choices, value)) {
		err_set(err, "--%s cannot be \"%s\"", flag->name, value);
		return err_remedy(err, "choose one of %s", text);
	}
	json_add_str(member(cli->request.flags, flag->section, json_type_object), flag->key, value);
	return 0;
}

static int store_off(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	(void)value, (void)err;
	json_add_bool(member(cli->request.flags, flag->section, json_type_object), flag->key,
		      false);
	return 0;
}

static int store_on(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	(void)value, (void)err;
	json_add_bool(member(cli->request.flags, flag->section, json_type_object), flag->key, true);
	return 0;
}

static int store_checkpoint(struct cli *cli, const struct flag *flag, const char *value,
			    struct err *err)
{
	(void)value, (void)err;
	json_add_str(member(cli->request.flags, "checkpoint", json_type_object), "mode",
		     starts_with(flag->name, "no-") ? "never" : "always");
	return 0;
}

static int store_env(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	struct json_object *env = member(cli->request.flags, "env", json_type_object);
	auto_free char *name = env_name(value);

	if (!name[0])
		return err_set(err, "--%s needs a name before the \"=\"", flag->name);
	if (value[strlen(name)])
		json_add_str(member(env, "set", json_type_object), name, value + strlen(name) + 1);
	else
		cli_flags_append(cli->request.flags, "env", "pass", name);
	return 0;
}

static int store_port(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	struct published ports;

	(void)flag;
	strv_push(&cli->publish, value);
	return publish_parse(&ports, value, err);
}

static int store_field(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	void *field = (char *)cli + flag->field;

	(void)err;
	if (flag->value)
		*(const char **)field = value;
	else
		*(bool *)field = true;
	return 0;
}

static int store_action(struct cli *cli, const struct flag *flag, const char *value,
			struct err *err)
{
	if (cli->action && cli->action != flag->action)
		return err_set(err, "--%s and --%s cannot be combined", cli->action_name,
			       flag->name);
	if (cli->action && flag->value)
		return err_set(err, "--%s can be given only once", flag->name);
	if (cli->inside && !flag->inside) {
		err_set(err, "--%s does not work inside a jail", flag->name);
		return err_remedy(err, "ask the user to run it outside%s",
				  starts_with(flag->name, "grant") ? ", or use --request" : "");
	}
	cli->action = flag->action;
	cli->action_name = flag->name;
	cli->argument = value;
	return 0;
}

static int store_extra(struct cli *cli, const struct flag *flag, const char *value, struct err *err)
{
	(void)err;
	if (value)
		json_add_str(cli->extra, flag->name, value);
	else
		json_add_bool(cli->extra, flag->name, true);
	return 0;
}

#define FIELD(member_) store_field, .field = offsetof(struct cli, member_)
#define CONFIG(store_, section_, key_) store_, .section = (section_), .key = (key_)
#define CHOICE(section_, key_) CONFIG(store_choice, section_, key_), .choice = true
#define EXTRA(action_name_) store_extra, .needs = (action_name_)
#define ACTION(action_) store_action, .action = (action_)

const struct flag cli_flags[] = {
	{ .help = "What the jail gets (the first choice is the default):" },
	{ "project", 'C', "DIR", "the writable directory (default: the current one)",
	  FIELD(request.project) },
	{ "ro", 0, "PATH", "show PATH read-only", CONFIG(store_tree, "filesystem", "ro") },
	{ "rw", 0, "PATH", "show PATH writable", CONFIG(store_tree, "filesystem", "rw") },
	{ "hide", 0, "PATH", "hide PATH", CONFIG(store_path, "filesystem", "hide") },
	{ "env", 'e', "NAME[=VALUE]", "pass or set a variable", CONFIG(store_env, "env", NULL) },
	{ "allow", 0, "HOST[:PORT]", "let the proxy reach HOST; 'HOST download' for no uploads",
	  CONFIG(store_item, "network", "allow") },
	{ "home", 0, "MODE", "the home: kept per project, temporary, or the real one",
	  CHOICE("filesystem", "home") },
	{ "net", 0, "MODE", "the network", CHOICE("network", "mode") },
	{ "publish", 0, "[OUTSIDE:]PORT", "let you, and no other user, reach a server in the jail",
	  .store = store_port },
	{ "scope", 0, "SCOPE", "whose Slurm jobs can be seen and cancelled",
	  CHOICE("slurm", "scope") },
	{ "containers", 0, NULL, "let Apptainer and Charliecloud run",
	  CONFIG(store_on, NULL, "containers") },
	{ "checkpoint", 0, NULL, "record the project first, as is done for agents",
	  .store = store_checkpoint },
	{ "no-checkpoint", 0, NULL, "do not, even for an agent", .store = store_checkpoint },
	{ "backend", 0, "NAME", "how the jail is built", CHOICE(NULL, "backend") },
	{ "profile", 0, "NAME", "use this agent profile, or \"none\"", FIELD(request.profile) },
	{ "ask-permissions", 0, NULL, "leave the agent's own permission prompts on",
	  CONFIG(store_off, "agent", "skip_permissions") },
	{ "config", 0, "FILE", "read FILE in place of your config", FIELD(request.config) },
	{ "no-config", 0, NULL, "do not read your config", FIELD(request.no_config) },

	{ .help = "In place of running a command:" },
	{ "dry-run", 0, NULL, "print the plan of the jail", ACTION(dry_run_command), .inside = true,
	  .words = true },
	{ "explain", 0, "[PATH|HOST|NAME]", "say what the jail makes of it, and how to change that",
	  ACTION(explain_command), .optional = true, .inside = true, .words = true },
	{ "grant", 0, "HOST[:PORT]", "allow HOST in this project's jails, running ones too",
	  ACTION(grant_command) },
	{ "grant-ro", 0, "PATH", "likewise show PATH read-only", ACTION(grant_ro_command) },
	{ "grant-rw", 0, "PATH", "likewise show PATH writable", ACTION(grant_rw_command) },
	{ "grant-limit", 0, "KEY=VALUE", "likewise set one of slurm.limits",
	  ACTION(grant_limit_command) },
	{ "grant-missing", 0, NULL, "show and add what your set-up points to and the jail lacks",
	  ACTION(grant_missing_command) },
	{ "grant-push", 0, "REMOTE|URL", "let git push there, with your token kept outside",
	  ACTION(grant_push_command), .optional = true },
	{ "token-env", 0, "NAME", "  the variable that holds the token", EXTRA("--grant-push") },
	{ "revoke", 0, "HOST|PATH|KEY|URL", "take a grant back", ACTION(revoke_command) },
	{ "request", 0, "HOST|PATH|KEY=VALUE", "inside: ask the user for a grant",
	  ACTION(request_command), .inside = true },
	{ "reason", 0, "TEXT", "  why", EXTRA("--request or --reject") },
	{ "write", 0, NULL, "  to write PATH, and not only read it", EXTRA("--request") },
	{ "wait", 0, NULL, "  wait for the answer; exit 1 if it is no", EXTRA("--request") },
	{ "requests", 0, NULL, "list what this project's jails ask for", ACTION(requests_command) },
	{ "approve", 0, "ID", "grant what that request asks for", ACTION(approve_command) },
	{ "reject", 0, "ID", "refuse it", ACTION(reject_command) },
	{ "status", 0, NULL, "list your jails and their jobs on all hosts (inside: this jail)",
	  ACTION(status_command), .inside = true },
	{ "stop", 0, NULL, "end this project's jails and jobs, and refuse new jobs",
	  ACTION(stop_command) },
	{ "resume", 0, NULL, "allow jobs again after --stop", ACTION(resume_command) },
	{ "report", 0, NULL, "sum up the latest run: files, jobs, hosts and requests",
	  ACTION(report_command) },
	{ "join", 0, NULL, "run the command, or a shell, in the project's running jail",
	  ACTION(join_command), .words = true },
	{ "list-syscalls", 0, NULL, "list the system calls that the jail refuses",
	  ACTION(syscalls_command), .inside = true, .words = true },
	{ "doctor", 0, NULL, "check this host, with a remedy for each fault",
	  ACTION(doctor_command) },
	{ "self-test", 0, NULL, "try each promise under your policy", ACTION(selftest_command),
	  .words = true },
	{ "in-job", 0, NULL, "  also in a job; words after -- go to srun", EXTRA("--self-test") },
	{ "log", 0, NULL, "show this project's audit log", ACTION(log_command) },
	{ "since", 0, "WHEN", "  only from then on", EXTRA("--log") },
	{ "event", 0, "NAME", "  only this kind of event", EXTRA("--log") },
	{ "jail", 0, "ID", "  only this jail",
	  EXTRA("--log, --report, --join, --status, --stop, --diff, --undo") },
	{ "job", 0, "ID", "  only this job", EXTRA("--log") },
	{ "denied", 0, NULL, "  only what was refused", EXTRA("--log") },
	{ "user", 0, "NAME", "  for root: that user's, of all projects unless -C names one",
	  EXTRA("--log, --status, --stop, --resume") },
	{ "diff", 0, NULL, "show what changed since the latest run began, or in the paths named",
	  ACTION(diff_command), .words = true },
	{ "undo", 0, NULL, "put that back, all of it or the paths named", ACTION(undo_command),
	  .words = true },
	{ "yes", 0, NULL, "  without asking", EXTRA("--undo") },
	{ "checkpoints", 0, NULL, "list this project's checkpoints", ACTION(checkpoints_command) },
	{ "remove-checkpoints", 0, NULL, "remove them", ACTION(remove_checkpoints_command) },
	{ "show-job", 0, "ID", "show what a jailed job runs, for its owner or root",
	  ACTION(show_job_command) },
	{ "init-config", 0, NULL, "write a short config to start from",
	  ACTION(init_config_command) },
	{ "check-config", 0, "FILE", "validate a config file", ACTION(check_config_command),
	  .inside = true },
	{ "as", 0, "site|user|project|profile", "  as this kind of file", EXTRA("--check-config") },
	{ "list-state", 0, NULL, "list private homes and other state", ACTION(state_list_command) },
	{ "remove-home", 0, "DIR", "remove a project's private home",
	  ACTION(state_remove_home_command) },
	{ "remove-state", 0, "DIR", "remove all that is kept for a project",
	  ACTION(state_remove_command) },
	{ "trust", 0, "DIR", "forget that earlier jails could write DIR",
	  ACTION(state_trust_command) },
	{ "help", 'h', NULL, "print the common uses", ACTION(help_command), .inside = true,
	  .words = true },
	{ "help-all", 0, NULL, "print every option", ACTION(help_all_command), .inside = true,
	  .words = true },
	{ "version", 0, NULL, "print the version", ACTION(version_command), .inside = true },

	{ .help = "Output:" },
	{ "json", 0, NULL, "print a report as JSON", FIELD(json) },
	{ "quiet", 'q', NULL, "leave out the start line, and checks that pass", FIELD(quiet) },
	{ "verbose", 'v', NULL, "print the plan before the command runs; cut no report short",
	  FIELD(verbose) },
	{ 0 },
};

static const struct flag *find_flag(const char *name, char letter)
{
	flags_each(flag)
		if (flag->name && (name ? streq(flag->name, name) : flag->letter == letter))
			return flag;
	return NULL;
}

/* Stores @flag with its @attached value, or else with the next word if it needs one. */
static int take_flag(struct cli *cli, const struct flag *flag, const char *attached,
		     struct err *err)
{
	const char *value = attached;

	if (!flag->value && attached)
		return err_set(err, "--%s takes no value", flag->name);
	if (flag->optional && !attached && (!cli->command[0] || cli->command[0][0] == '-'))
		return flag->store(cli, flag, NULL, err);
	if (flag->value && !attached && cli->command[0])
		value = *cli->command++;
	if (flag->value && (!value || !value[0])) {
		auto_free char *text = flag_value_text(flag);

		err_set(err, "--%s needs a value", flag->name);
		return err_remedy(err, "write --%s %s", flag->name, text);
	}
	return flag->store(cli, flag, value, err);
}

static int refuse_unknown(const char *dashes, const char *name, struct err *err)
{
	err_set(err, "unknown option %s%s", dashes, name);
	return err_remedy(err, "see sjail --help-all; a command's own options go after its name");
}

static int take_long(struct cli *cli, const char *word, struct err *err)
{
	auto_free char *name = env_name(word);
	const struct flag *flag = find_flag(name, 0);
	const char *equals = strchr(word, '=');

	if (!flag)
		return refuse_unknown("--", name, err);
	return take_flag(cli, flag, equals ? equals + 1 : NULL, err);
}

static int take_letters(struct cli *cli, const char *letters, struct err *err)
{
	for (; *letters; letters++) {
		const struct flag *flag = find_flag(NULL, *letters);

		if (!flag)
			return refuse_unknown("-", (char[]){ *letters, '\0' }, err);
		if (flag->value)
			return take_flag(cli, flag, letters[1] ? letters + 1 : NULL, err);
		if (take_flag(cli, flag, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static int check_together(struct cli *cli, struct err *err)
{
	const struct flag *action = cli->action ? find_flag(cli->action_name, 0) : NULL;

	json_object_object_foreach(cli->extra, name, value) {
		const char *needs = find_flag(name, 0)->needs;
		auto_free char *given = xasprintf("--%s", action ? action->name : "");
		auto_strv struct strv words = { 0 };

		(void)value;
		strv_split(&words, needs, " ,");
		if (!action || !strv_has(&words, given))
			return err_set(err, "--%s goes with %s", name, needs);
	}
	/* As in `--explain --json PATH`. */
	if (action && action->optional && !cli->argument && cli->command[0] && cli->command[0][0])
		cli->argument = *cli->command++;
	cli->request.command = cli->command[0];
	if (action && !action->words && cli->command[0])
		return err_set(err, "--%s takes no command, but \"%s\" follows", action->name,
			       cli->command[0]);
	if (cli->publish.n && (action || cli->inside))
		return err_set(err, "--publish goes with the start of a new jail");
	if (cli->request.config && cli->request.no_config)
		return err_set(err, "--config and --no-config cannot be combined");
	if (cli->json && !cli->action) {
		err_set(err, "--json goes with a report");
		return err_remedy(err, "add --dry-run, --explain, --doctor or --log");
	}
	return 0;
}

int cli_parse(struct cli *cli, char *const *argv, char *const *env, struct err *err)
{
	cli->request.flags = json_object_new_object();
	cli->request.env = env;
	cli->extra = json_object_new_object();
	cli->command = argv[0] ? argv + 1 : argv;
	while (cli->command[0] && cli->command[0][0] == '-' && cli->command[0][1]) {
		const char *word = *cli->command++;

		if (streq(word, "--"))
			break;
		if ((word[1] == '-' ? take_long(cli, word + 2, err) :
				      take_letters(cli, word + 1, err)) < 0)
			return -1;
	}
	return check_together(cli, err);
}

void cli_free(struct cli *cli)
{
	json_object_put(cli->request.flags);
	json_object_put(cli->extra);
	strv_free(&cli->publish);
	json_object_put(cli->inside);
}
