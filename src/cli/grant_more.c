/* Runs outside. A grant is tried as a flag of a whole start, so it passes every check of one. */
#include "cli/grant_more.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/grant_reach.h"
#include "plan/store.h"
#include "policy/audit.h"
#include "policy/granted.h"
#include "policy/load.h"
#include "policy/path_trust.h"

static const char still_holds[] = "  a program keeps the files and directories that it has open "
				  "there, and a running step on\n"
				  "  another host keeps the path; `sjail --stop` ends them\n";

static int record(const struct policy *policy, const char *event, const struct grant *grant,
		  struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "rule", grant->real ?: grant->value);
	json_add_str(fields, "kind", grant_kind_name(grant->kind));
	return audit_write(policy, event, fields, err);
}

static int announce(const struct cli *cli, const struct policy *policy, const struct grant *grant,
		    bool granted, struct err *err)
{
	static const char *const states[] = { "readable in", "writable in", "granted to" };
	auto_json struct json_object *report = json_object_new_object();
	auto_buf struct buf out = { 0 };

	buf_add_str(&out, "sjail: ");
	text_escape(&out, grant->real ?: grant->value);
	buf_addf(&out, " is %s %s the jails of ", granted ? "now" : "no longer",
		 granted ? states[grant->kind] : "granted to");
	text_escape(&out, policy->project);
	buf_add_char(&out, '\n');
	if (grant->real && grant_reach(policy, grant->real, report, &out))
		buf_add_str(&out, "  fix: start that jail again; its later jobs follow as it is\n");
	if (!granted)
		buf_add_str(&out, grant->real ? still_holds : "  jobs that are submitted stay\n");
	(void)fd_write_all(STDERR_FILENO, out.data, out.len);
	json_add_int(report, "version", GRANTED_VERSION);
	json_add_text(report, "project", policy->project);
	json_add_str(report, "kind", grant_kind_name(grant->kind));
	json_add_text(report, granted ? "granted" : "revoked", grant->real ?: grant->value);
	return cli->json ? cli_print_json(report, err) : 0;
}

/* The log comes first: no grant is in force without its record. */
static int keep(const struct cli *cli, const struct policy *policy, const struct grant *grant,
		struct err *err)
{
	if (store_remember(policy, err) < 0 || record(policy, "grant", grant, err) < 0 ||
	    granted_store(policy, grant, err) < 0)
		return -1;
	return announce(cli, policy, grant, true, err);
}

static int check_shown(const struct plan *plan, const char *real, bool writable, struct err *err)
{
	const struct plan_mount *mount = plan_mount_at(plan, real);

	if (plan_shows_host(mount) && (!writable || mount->flags & MOUNT_WRITABLE))
		return 0;
	err_set(err, "%s cannot be granted: a stronger rule keeps it %s", real,
		plan_shows_host(mount) ? "read-only" : "hidden");
	return err_remedy(err, "`sjail --explain PATH` names the rule");
}

int grant_path(const struct cli *cli, const char *path, bool writable, bool exact, struct err *err)
{
	return grant_path_at(cli, path, exact ? path : NULL, writable, err);
}

int grant_path_at(const struct cli *cli, const char *path, const char *real, bool writable,
		  struct err *err)
{
	auto_json struct json_object *flags = json_object_new_object();
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	struct grant grant = { .kind = writable ? GRANT_RW : GRANT_RO };
	struct cli trial = *cli;

	if (access(path, F_OK) < 0) {
		err_errno(err, "cannot grant %s", path);
		return err_remedy(err, "check the spelling, or make it first");
	}
	cli_flags_append(flags, "filesystem", grant_kind_name(grant.kind), path);
	trial.request.flags = flags;
	if (cli_plan(&trial, &policy, &plan, err) < 0)
		return -1;
	rules_each(rule, writable ? &policy.fs.rw : &policy.fs.ro)
		if (rule->layer == LAYER_FLAG)
			grant = (struct grant){ grant.kind, rule->value, rule->real };
	if (!grant.real || (real && !streq(grant.real, real))) {
		err_set(err, "%s leads to %s, and not to %s as was shown", path,
			grant.real ?: "nothing", real ?: path);
		return err_remedy(err,
				  "if you mean that place, name it to --grant-ro or --grant-rw");
	}
	if (check_shown(&plan, grant.real, writable, err) < 0)
		return -1;
	return keep(cli, &policy, &grant, err);
}

/* @limit in the shape of a config file. */
static struct json_object *as_flags(const struct limit *limit)
{
	struct json_object *value = limit->number < 0 ? NULL : json_object_new_int64(limit->number);
	auto_strv struct strv parts = { 0 };

	if (limit->entry) {
		value = json_object_new_array();
		json_object_array_add(value, json_object_new_string(limit->entry));
	}
	strv_split(&parts, limit->key->name, ".");
	for (size_t i = parts.n; i-- > 0;) {
		struct json_object *outer = json_object_new_object();

		json_object_object_add(outer, parts.v[i], value);
		value = outer;
	}
	return value;
}

int grant_limit(const struct cli *cli, const char *text, struct err *err)
{
	auto_json struct json_object *flags = NULL;
	auto_policy struct policy policy = { 0 };
	auto_free char *value = NULL;
	struct cli trial = *cli;
	struct limit limit;

	if (limit_parse(&limit, text, err) < 0)
		return -1;
	trial.request.flags = flags = as_flags(&limit);
	if (cli_policy(&trial, &policy, err) < 0)
		return -1;
	value = limit_text(&limit);
	if (!limit_holds(&limit, &policy)) {
		err_set(err, "%s cannot be granted: the project's own file has a stricter limit",
			value);
		return err_remedy(err, "change %s in .sjail.json", limit.key->name);
	}
	return keep(cli, &policy, &(struct grant){ GRANT_LIMIT, value, NULL }, err);
}

static bool is_named(const struct grant *grant, const char *text, const char *path,
		     const char *real)
{
	const struct key *key = limit_key(text);
	const char *value = strchr(text, '=');

	if (grant->kind == GRANT_LIMIT)
		return key == limit_key(grant->value) &&
		       (!value || streq(value, strchr(grant->value, '=')));
	return streq(grant->value, path) || streq(grant->real, path) ||
	       (real && streq(grant->real, real));
}

/* It reads only where the state is, since a grant may be what keeps the policy from loading. */
int revoke_more(const struct cli *cli, const char *text, struct err *err)
{
	auto_free char *path = cli_absolute(text, cli->request.env, err);
	auto_free char *real = path ? realpath(path, NULL) : NULL;
	auto_policy struct policy policy = { 0 };
	auto_granted struct granted all = { 0 };
	bool found = false;

	if (!path || policy_load_state(&policy, &cli->request, err) < 0 ||
	    granted_read(&policy, &all, true, err) < 0)
		return -1;
	for (const struct grant *grant = all.v; grant && grant < all.v + all.n; grant++) {
		if (!is_named(grant, text, path, real))
			continue;
		if (granted_remove(&policy, grant, err) < 0 ||
		    record(&policy, "revoke", grant, err) < 0 ||
		    announce(cli, &policy, grant, false, err) < 0)
			return -1;
		found = true;
	}
	if (!found && (strchr("/.~", text[0]) || limit_key(text)))
		return err_set(err, "%s was not granted for this project", text);
	return found;
}
