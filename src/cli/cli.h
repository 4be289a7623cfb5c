/* The command line of `sjail`, and what its commands share. */
#pragma once

#include "base/buf.h"
#include "plan/plan.h"
#include "policy/keys.h"

struct cli;

/* Returns the exit status, or -1. */
typedef int cli_action(const struct cli *cli, struct err *err);

struct cli {
	struct policy_request request; /* owns .flags */
	cli_action *action;	       /* NULL: run the command */
	const char *action_name;       /* its flag, without the dashes */
	const char *argument;	       /* that flag's value, or NULL */
	char *const *command;	       /* the words after the options; never NULL */
	struct json_object *extra;     /* flags of one action: name -> string, or true */
	struct json_object *inside;    /* within a jail, what it says of itself; else NULL */
	struct strv publish;	       /* the values of --publish */
	bool json, quiet, verbose;
};

/* Fills the zeroed @cli, which points into @argv afterwards. */
int cli_parse(struct cli *cli, char *const *argv, char *const *env, struct err *err);
void cli_free(struct cli *cli);
/* Adds @value to the list @section.@key of @flags, which has the shape of a config file. */
void cli_flags_append(struct json_object *flags, const char *section, const char *key,
		      const char *value);

/* Loads, completes and seals the zeroed @policy, as for a jail. */
int cli_policy(const struct cli *cli, struct policy *policy, struct err *err);
/* The same, and builds the zeroed @plan from it. */
int cli_plan(const struct cli *cli, struct policy *policy, struct plan *plan, struct err *err);
/* A path from the command line, made absolute and clean. The caller frees it. */
char *cli_absolute(const char *path, char *const *env, struct err *err);
/* Write a report to stdout. They return 0 or -1. */
int cli_print(const struct buf *text, struct err *err);
int cli_print_json(struct json_object *report, struct err *err);
/* Prints what view_plan() or inside_view() gave, as text or as JSON. */
int cli_print_view(const struct cli *cli, struct json_object *view, struct err *err);

/* Appends what a jail under @policy is to run for the command of @cli. */
void run_build_argv(struct strv *argv, const struct cli *cli, const struct policy *policy);

cli_action run_command, dry_run_command, explain_command;
cli_action grant_ro_command, grant_rw_command, grant_limit_command;
cli_action request_command, requests_command, approve_command, reject_command;
cli_action grant_command, revoke_command, syscalls_command, show_job_command;
