#include "cli/explain.h"

#include <ctype.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/nested.h"
#include "fence/logins.h"
#include "plan/blocked_commands.h"
#include "plan/container_runtimes.h"
#include "plan/env.h"
#include "plan/host_path.h"
#include "plan/secrets.h"
#include "plan/view.h"
#include "policy/grants.h"
#include "policy/hostrule.h"

#define ABOUT_LOGINS "this port stays closed on the cluster's hosts; on another, " LOGIN_WARNING

static void answer_free(struct answer *answer)
{
	free(answer->real);
	free(answer->reason);
	free(answer->rule);
	free(answer->flag);
	free(answer->config);
	free(answer->obstacle);
	free(answer->grantable);
}

void answer_rule(struct answer *answer, const char *key, const struct rule *rule)
{
	str_replace(&answer->rule, xasprintf("%s %s", key, rule->value));
	answer->layer = policy_layer_name(rule->layer);
	answer->origin = rule->origin && !streq(rule->origin, key) ? rule->origin : NULL;
}

/* Is @path in a store of secrets, in anyone's home, or a directory on the way to one? */
static bool may_hold_secrets(const char *path)
{
	auto_free char *closed = xasprintf("%s/", path);
	const char *home = getenv("HOME");

	for (const char *const *store = secret_stores; *store; store++) {
		auto_free char *part = xasprintf("/%s/", *store);
		auto_free char *own = xasprintf("%s/%s", home ?: "", *store);

		if (strstr(closed, part) || path_within(own, path))
			return true;
	}
	return false;
}

/* It reads only names, so that inside a jail it tells nothing of the host. */
static const char *warning_for(const char *key, const char *value)
{
	if ((streq(key, "ro") || streq(key, "rw")) && may_hold_secrets(value))
		return "the jail could read the secrets there, and act as you outside the jail";
	if (streq(key, "ro") && (path_within(value, "/run") || path_within(value, "/tmp")))
		return "the jail could use any socket there, and so a process outside the jail";
	if (streq(key, "rw"))
		return "if a program or its settings are kept there, the jail could change what "
		       "runs outside the jail";
	if (streq(key, "unprotect"))
		return "the jail could write there what git, an editor or an agent then runs "
		       "outside the jail";
	if (streq(key, "devices"))
		return "the jail could do all that the device lets you do outside the jail";
	if (streq(key, "pass"))
		return "if it is a secret or names a service, the jail could act as you outside "
		       "the jail";
	return NULL;
}

void answer_change(struct answer *answer, const char *flag, const char *section, const char *key,
		   const char *value)
{
	auto_json struct json_object *text = json_new_text(value);
	struct buf line = { 0 };

	if (flag) {
		buf_addf(&line, "%s ", flag);
		text_shell_quote(&line, value);
		answer->flag = buf_take(&line);
	}
	if (streq(key, "ro") || streq(key, "rw") || streq(key, "allow")) {
		text_shell_quote(&line, value);
		str_replace(&answer->grantable, buf_take(&line));
		answer->grant_key = key;
	}
	answer->warning = warning_for(key, value);
	answer->config = xasprintf("{\"%s\": {\"%s\": [%s]}}", section, key, json_text(text));
}

void answer_undo(struct answer *answer, const struct rule *rule)
{
	if (rule->layer == LAYER_ENFORCE || rule->layer == LAYER_SITE)
		answer->advice = "only your administrator can change that rule";
	else if (rule->layer == LAYER_DEFAULT || rule->layer == LAYER_PROFILE)
		answer->advice = "that rule is built in; do this outside the jail";
	else
		answer->advice = "remove that rule";
}

static void explain_mode(struct answer *answer, const struct policy *policy, const char *name)
{
	const struct rule *source = policy_source(policy, "network.mode");
	bool open = policy->net.mode == NET_HOST;

	answer->verdict = open ? "allowed" : "denied";
	answer->reason = xasprintf("the jail has %s network", open ? "the host's" : "no");
	answer->rule = xasprintf("network.mode %s", view_net_mode(policy->net.mode));
	if (source) {
		answer->layer = policy_layer_name(source->layer);
		answer->origin = source->origin;
	}
	if (source && source->layer >= LAYER_PROJECT) {
		answer_undo(answer, source);
		return;
	}
	answer->flag = open ? xstrdup("--net proxy") : xasprintf("--net proxy --allow %s", name);
	answer->config =
		open ? xstrdup("{\"network\": {\"mode\": \"proxy\"}}") :
		       xasprintf("{\"network\": {\"mode\": \"proxy\", \"allow\": [\"%s\"]}}", name);
}

/* The HOST[:PORT] of @subject, which may be a URL. */
static char *authority_of(const char *subject)
{
	const char *start = strstr(subject, "://"), *sign;
	size_t length;

	if (!start)
		return xstrdup(subject);
	start += strlen("://");
	length = strcspn(start, "/?#");
	sign = memrchr(start, '@', length);
	return sign ? xstrndup(sign + 1, length - (size_t)(sign + 1 - start)) :
		      xstrndup(start, length);
}

static int explain_host(struct answer *answer, const struct question *question,
			struct rules *grants, struct err *err)
{
	const struct policy *policy = question->policy;
	struct host host;
	struct destination to = { .host = &host, .grants = grants };
	auto_free char *authority = authority_of(question->subject);
	auto_free char *name = NULL;
	struct verdict verdict;
	struct err remedy = { 0 };

	if (host_parse_port(&host, &to.port, authority, err) < 0) {
		err_remedy(err, "for a file, write ./%s", question->subject);
		return -1;
	}
	answer->kind = "host";
	name = host_format(&host, to.port);
	if (policy->net.mode == NET_NONE || policy->net.mode == NET_HOST) {
		explain_mode(answer, policy, name);
		if (policy->net.mode == NET_NONE && port_is_login(to.port))
			answer->warning = ABOUT_LOGINS;
		return 0;
	}
	if (question->plan && grants_read(policy, grants, err) < 0)
		return -1;
	to.resolved = host.is_address ? &host.address : NULL;
	verdict = question->plan ? logins_decide_typed(policy, &to) : hostrule_decide(policy, &to);
	answer->verdict = verdict.kind == VERDICT_ALLOWED ? "allowed" : "denied";
	answer->reason = verdict_reason(verdict);
	if (verdict.rule)
		answer_rule(answer,
			    verdict.kind == VERDICT_DENIED ? "network.deny" : "network.allow",
			    verdict.rule);
	if (explain_limit(answer, question, &to, verdict))
		return 0;
	if (verdict.kind == VERDICT_ALLOWED) {
		answer_change(answer, NULL, "network", "deny", name);
	} else if (verdict.kind == VERDICT_UNLISTED || verdict.kind == VERDICT_NEEDS_NAMING) {
		str_replace(&name, hostrule_suggest(policy, &to));
		answer_change(answer, "--allow", "network", "allow", name);
		if (question->view)
			answer->advice = "sjail --grant, outside, allows it at once; grants are "
					 "not seen from here";
	} else if (verdict.kind == VERDICT_DENIED && verdict.rule) {
		answer_undo(answer, verdict.rule);
	} else if (verdict_closes_login(verdict)) {
		logins_remedy(verdict, &remedy);
		answer->advice = answer->obstacle = xstrdup(remedy.remedy);
	} else {
		answer->advice = "no setting of yours changes that";
	}
	if (answer->config && port_is_login(to.port))
		answer->warning = ABOUT_LOGINS;
	return 0;
}

static bool env_drops(enum env_reason reason)
{
	return reason != ENV_PASSES && reason != ENV_RULE_PASSES && reason != ENV_RULE_SETS &&
	       reason != ENV_OURS;
}

/* Answers for a variable that the jail gets from sjail, not from the caller or a rule. */
static bool explain_supplied(struct answer *answer, const struct plan *plan, const char *name,
			     const char *outside, enum env_reason reason)
{
	const char *inside = env_get(plan->env.v, name);

	if (!inside && !strv_has(&plan->late_env, name))
		return false;
	if (!env_drops(reason) && (outside || reason == ENV_RULE_SETS))
		return false;
	answer->verdict = "set";
	answer->reason =
		xstrdup(reason == ENV_CREDENTIAL ? "it is a credential, which only the proxy "
						   "holds; the jail gets a placeholder" :
						   "sjail sets it");
	return true;
}

static void explain_variable(struct answer *answer, const struct question *question)
{
	static const struct {
		const char *verdict, *reason, *key;
	} words[] = {
		[ENV_PASSES] = { "passed", "nothing marks it as a secret", NULL },
		[ENV_RULE_PASSES] = { "passed", "a rule lets it in", "env.pass" },
		[ENV_RULE_SETS] = { "set", "a rule gives it a value", "env.set" },
		[ENV_RULE_DROPS] = { "dropped", "a rule keeps it out", "env.drop" },
		[ENV_CREDENTIAL] = { "dropped", "it is a credential, which only the proxy holds",
				     NULL },
		[ENV_SECRET_NAME] = { "dropped", "its name looks like a secret's", NULL },
		[ENV_SECRET_VALUE] = { "dropped", "its value looks like a secret", NULL },
		[ENV_LEADS_OUTSIDE] = { "dropped", "it points to something outside the jail",
					NULL },
		[ENV_NOT_LISTED] = { "dropped", "env.mode is clear, and no rule lists it", NULL },
		[ENV_OURS] = { "set", "sjail sets it", NULL },
	};
	const char *name = question->subject, *value = env_get(question->env, name);
	const struct rule *rule;
	enum env_reason reason = env_judge(question->policy, name, value, &rule);

	answer->kind = "variable";
	if (question->plan && explain_supplied(answer, question->plan, name, value, reason))
		return;
	if (question->view && value && env_drops(reason)) {
		answer->verdict = "set";
		answer->reason = xstrdup("it was given a value for this jail, or in it");
		return;
	}
	answer->verdict = words[reason].verdict;
	answer->reason = xstrdup(words[reason].reason);
	if (reason == ENV_PASSES && !value) {
		answer->verdict = "unset";
		str_replace(&answer->reason,
			    xstrdup(question->view ?
					    "it was not set outside, or its value looked like a "
					    "secret" :
					    "it is not set here; its name would let it pass"));
	} else if (reason == ENV_PASSES && question->plan &&
		   !env_get(question->plan->env.v, name)) {
		answer->verdict = "dropped";
		str_replace(&answer->reason,
			    xstrdup("the place that it names is of no use inside"));
		answer_change(answer, "--rw", "filesystem", "rw", value);
		return;
	}
	if (rule && words[reason].key) {
		/* Never the value of a setting. */
		auto_free char *bare = env_name(rule->value);
		struct rule shown = *rule;

		shown.value = bare;
		answer_rule(answer, words[reason].key, &shown);
	}
	if (rule &&
	    (reason == ENV_RULE_SETS || (reason == ENV_RULE_DROPS && rule->layer >= LAYER_FLAG)))
		answer_undo(answer, rule);
	else if (reason == ENV_RULE_PASSES || (reason == ENV_PASSES && value))
		answer_change(answer, NULL, "env", "drop", name);
	else if (reason != ENV_OURS)
		answer_change(answer, "-e", "env", "pass", name);
	answer->config_loses =
		rule && rule->layer >= (reason == ENV_RULE_PASSES ? LAYER_FLAG : LAYER_USER);
}

static const struct rule *find_block(const struct policy *policy, const char *subject)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, subject, " ");
	rules_each(rule, &policy->block)
		if (words.n && block_matches(rule->value, words.v))
			return rule;
	return NULL;
}

/* The first program called @name on the caller's PATH, or NULL. */
static char *find_program(const struct question *question, const char *name)
{
	auto_strv struct strv dirs = { 0 };

	strv_split(&dirs, env_get(question->env, "PATH"), ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, name);
		struct stat st;

		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
			return take_ptr(&path);
	}
	return NULL;
}

static bool is_shim(const struct question *question, const char *name)
{
	static const char *const clients[] = { SLURM_CLIENTS, NULL };

	return text_matches(name, clients) &&
	       (question->plan ? question->plan->chaperon : json_get_bool(question->view, "slurm"));
}

static int explain_command_name(struct answer *answer, const struct question *question,
				struct err *err)
{
	auto_free char *name = xstrndup(question->subject, strcspn(question->subject, " "));
	const struct rule *block = find_block(question->policy, question->subject);
	auto_free char *path = find_program(question, name);
	struct question about_path = *question;

	if (block) {
		answer->verdict = "blocked";
		answer->reason = xstrdup("a rule blocks it");
		answer_rule(answer, "commands.block", block);
		answer_undo(answer, block);
	} else if (path && runtime_is_off(question->policy, name)) {
		answer->verdict = "blocked";
		answer->reason = xstrdup("containers are off");
		answer->flag = xstrdup("--containers");
		answer->config = xstrdup("{\"containers\": true}");
	} else if (path && is_shim(question, name)) {
		answer->verdict = "checked";
		answer->reason = xstrdup("sjail checks each call, and runs Slurm's own client");
	} else if (path) {
		about_path.subject = path;
		if (explain_path(answer, &about_path, err) < 0)
			return -1;
		if (!answer->real)
			answer->real = take_ptr(&path);
		if (streq(answer->verdict, "ro") || streq(answer->verdict, "rw")) {
			answer->verdict = "allowed";
			answer->advice = NULL;
			str_replace(&answer->flag, NULL);
			str_replace(&answer->config, NULL);
			answer_change(answer, NULL, "commands", "block", question->subject);
		}
	} else {
		answer->verdict = "absent";
		answer->reason = xstrdup("no directory on PATH has it");
		answer->advice = "put its directory on PATH outside, or in env.path";
	}
	answer->kind = "command";
	return 0;
}

static bool looks_like_variable(const struct question *question)
{
	if (env_get(question->env, question->subject))
		return true;
	for (const char *c = question->subject; *c; c++)
		if (!isupper((unsigned char)*c) && !isdigit((unsigned char)*c) && *c != '_')
			return strcasestr(question->subject, "_proxy") != NULL;
	return strlen(question->subject) > 1;
}

static int ask(struct answer *answer, const struct question *question, struct rules *grants,
	       struct err *err)
{
	const char *subject = question->subject;
	size_t word = strcspn(subject, " ");
	auto_free char *program = NULL;
	struct stat st;

	if (text_matches(subject, (const char *[]){ "http://*", "https://*",
						    "[A-Z]*[A-Z] http*://*", NULL }))
		return explain_host(answer, question, grants, err);
	if (memchr(subject, '/', word) || strchr(".~", subject[0]) || lstat(subject, &st) == 0)
		return explain_path(answer, question, err);
	program = find_program(question, subject);
	if (!program && !subject[word] && (strpbrk(subject, ".:") || streq(subject, "localhost")))
		return explain_host(answer, question, grants, err);
	if (!looks_like_variable(question))
		return explain_command_name(answer, question, err);
	explain_variable(answer, question);
	return 0;
}

/* Adds the switch or one-entry list in @line, a config's text, to @flags. False if it is no such
 * thing. */
static bool add_line_to_flags(struct json_object *flags, const char *line)
{
	struct err ignored;
	auto_json struct json_object *change = json_parse(line, strlen(line), &ignored);
	bool added = false;

	if (!change)
		return false;
	json_object_object_foreach(change, section, keys) {
		if (json_object_is_type(keys, json_type_boolean))
			return json_object_object_add(flags, section, json_object_get(keys)) == 0;
		json_object_object_foreach(keys, key, list) {
			if (!json_object_is_type(list, json_type_array))
				return false;
			cli_flags_append(
				flags, section, key,
				json_object_get_string(json_object_array_get_idx(list, 0)));
			added = true;
		}
	}
	return added;
}

/* Tries the suggested change, and takes it back if sjail would refuse it or it would not help. */
static void try_change(struct answer *answer, const struct cli *cli)
{
	__attribute__((cleanup(answer_free))) struct answer after = { 0 };
	__attribute__((cleanup(grants_free))) struct rules grants = { 0 };
	const char *text = json_text(cli->request.flags);
	struct err err = { 0 };
	auto_json struct json_object *flags = json_parse(text, strlen(text), &err);
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	const struct question question = { cli->argument, &policy, &plan, NULL, cli->request.env };
	struct cli changed = *cli;

	if (!flags || !add_line_to_flags(flags, answer->config))
		return;
	changed.request.flags = flags;
	if (cli_plan(&changed, &policy, &plan, &err) < 0 ||
	    ask(&after, &question, &grants, &err) < 0)
		answer->obstacle = xasprintf("sjail would refuse to change that: %s", err.cause);
	else if (streq(after.verdict, answer->verdict))
		answer->obstacle = xstrdup(answer->rule ? "no further rule overrides that one" :
							  "no rule of yours changes that");
	else
		return;
	answer->advice = answer->obstacle;
	answer->warning = NULL;
	str_replace(&answer->flag, NULL);
	str_replace(&answer->config, NULL);
}

static void add_line(struct buf *out, const char *label, const char *text)
{
	if (!text)
		return;
	buf_addf(out, "  %-9s", label);
	text_escape(out, text);
	buf_add_char(out, '\n');
}

/* The command that makes the change last, or inside asks for it; or NULL. */
static char *grant_line(const struct cli *cli, const struct answer *answer)
{
	bool host;

	if (!answer->flag || !answer->grantable)
		return NULL;
	/* There the flag takes access away. */
	if (streq(answer->grant_key, "ro") && streq(answer->verdict, "rw"))
		return NULL;
	host = streq(answer->grant_key, "allow");
	if (cli->inside)
		return xasprintf("sjail --request %s%s --reason TEXT", answer->grantable,
				 streq(answer->grant_key, "rw") ? " --write" : "");
	return xasprintf("sjail --grant%s%s %s", host ? "" : "-", host ? "" : answer->grant_key,
			 answer->grantable);
}

static int print_answer(const struct cli *cli, const struct answer *answer, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_free char *grant = grant_line(cli, answer);
	const char *const rows[][2] = {
		{ "real", answer->real },
		{ "reason", answer->reason },
		{ "rule", answer->rule },
		{ "layer", answer->layer },
		{ "origin", answer->origin },
		{ "flag", answer->flag },
		{ "config", answer->config },
		{ "advice", answer->advice },
		{ cli->inside ? "ask" : "grant", grant },
		{ "warning", answer->warning },
	};
	auto_buf struct buf out = { 0 };

	json_add_int(report, "version", VIEW_VERSION);
	json_add_text(report, "subject", cli->argument);
	json_add_str(report, "kind", answer->kind);
	json_add_str(report, "verdict", answer->verdict);
	text_escape(&out, cli->argument);
	buf_addf(&out, ": %s\n", answer->verdict);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		auto_free char *label = xasprintf("%s:", rows[i][0]);

		json_add_text(report, rows[i][0], rows[i][1]);
		add_line(&out, label, rows[i][1]);
	}
	if (cli->inside && (answer->flag || answer->config))
		buf_addf(&out, "Only the user can make that change, outside. %s\n",
			 grant ? "An approved request normally holds at once;\n"
				 "a flag or config, from the next start." :
				 "It holds from the next start.");
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}

int explain_command(const struct cli *cli, struct err *err)
{
	__attribute__((cleanup(answer_free))) struct answer answer = { 0 };
	__attribute__((cleanup(grants_free))) struct rules grants = { 0 };
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	const struct question question = { cli->argument, &policy, cli->inside ? NULL : &plan,
					   cli->inside, cli->request.env };

	if (!cli->argument)
		return dry_run_command(cli, err);
	if (cli->inside)
		view_to_policy(&policy, cli->inside);
	else if (cli_plan(cli, &policy, &plan, err) < 0)
		return -1;
	if (ask(&answer, &question, &grants, err) < 0)
		return -1;
	if (!cli->inside && answer.config && !streq(answer.verdict, "unset"))
		try_change(&answer, cli);
	if (answer.config && answer.config_loses) {
		str_replace(&answer.config, NULL);
		answer.advice = "a further line of config would not override that rule; edit it";
	}
	return print_answer(cli, &answer, err);
}
