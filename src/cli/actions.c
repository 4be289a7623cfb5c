/* The small commands: grants, and the list of refused system calls. */
#include "base/mem.h"
#include "cli/cli.h"
#include "cli/enclosing.h"
#include "cli/grant.h"
#include "cli/grant_more.h"
#include "cli/grant_push.h"
#include "jail/seccomp/filter.h"
#include "plan/store.h"
#include "plan/view.h"
#include "policy/granted.h"

int grant_in_enclosing(const struct cli *cli, cli_action *action, struct err *err)
{
	auto_free char *project = enclosing_project(cli);
	struct cli there = *cli;

	if (project)
		there.request.project = project;
	return action(&there, err);
}

static int report_host(const struct cli *cli, const struct policy *policy, const char *key,
		       const char *host, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();

	json_add_int(report, "version", GRANTED_VERSION);
	json_add_text(report, "project", policy->project);
	json_add_str(report, "kind", "host");
	json_add_text(report, key, host);
	return cli->json ? cli_print_json(report, err) : 0;
}

int grant_named_host(const struct cli *cli, const char *host, struct err *err)
{
	auto_policy struct policy policy = { 0 };

	if (cli_policy(cli, &policy, err) < 0 || store_remember(&policy, err) < 0)
		return -1;
	return grant_host(&policy, host, err) < 0 ? -1 :
						    report_host(cli, &policy, "granted", host, err);
}

static int add_host(const struct cli *cli, struct err *err)
{
	if (grant_named_host(cli, cli->argument, err) < 0)
		return -1;
	return grant_answers(cli, "host", cli->argument, err);
}

static int add_path(const struct cli *cli, struct err *err)
{
	auto_free char *path = cli_absolute(cli->argument, cli->request.env, err);
	bool writable = cli->action == grant_rw_command;

	if (!path || grant_path(cli, path, writable, false, err) < 0)
		return -1;
	return grant_answers(cli, writable ? "rw" : "ro", path, err);
}

static int add_limit(const struct cli *cli, struct err *err)
{
	if (grant_limit(cli, cli->argument, err) < 0)
		return -1;
	return grant_answers(cli, "limit", cli->argument, err);
}

static int take_back(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	int found = revoke_push(cli, err) ?: revoke_more(cli, cli->argument, err);

	if (found)
		return found < 0 ? -1 : 0;
	if (cli_policy(cli, &policy, err) < 0 || store_remember(&policy, err) < 0)
		return -1;
	if (revoke_host(&policy, cli->argument, err) < 0)
		return -1;
	return report_host(cli, &policy, "revoked", cli->argument, err);
}

int grant_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, add_host, err);
}

int grant_ro_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, add_path, err);
}

int grant_rw_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, add_path, err);
}

int grant_limit_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, add_limit, err);
}

int revoke_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, take_back, err);
}

int syscalls_command(const struct cli *cli, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *list = json_object_new_array();
	auto_free struct filter_row *rows = NULL;
	auto_buf struct buf out = { 0 };
	size_t count;

	json_add_int(report, "version", VIEW_VERSION);
	json_object_object_add(report, "refused", list);
	if (cli->inside)
		view_to_policy(&policy, cli->inside);
	else if (cli_policy(cli, &policy, err) < 0)
		return -1;
	count = filter_list(policy.seccomp.profile, &policy.seccomp.deny, &rows);
	for (const struct filter_row *row = rows; row < rows + count; row++) {
		struct json_object *item = json_object_new_object();

		json_add_text(item, "name", row->name);
		json_add_text(item, "when", row->when);
		json_add_text(item, "error", row->error);
		json_add_text(item, "why", row->why);
		json_object_array_add(list, item);
		buf_addf(&out, "%-24s %-13s %s%s%s\n", row->name, row->error,
			 row->when ? row->when : "", row->when ? ": " : "", row->why);
	}
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}
