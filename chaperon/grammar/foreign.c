/* The #BSUB and #PBS lines of other schedulers, translated as sbatch translates them. */
#include <ctype.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"
#include "chaperon/grammar/scan.h"

/* sbatch looks for these lines past the first command, until this many commands went by. */
#define COMMAND_LINES_MAX 100

struct target {
	struct submission *submission;
	size_t index;
};

struct foreign_rule {
	char letter;
	const char *long_name;
	int has_arg;
	/* The option that it becomes, or a function that adds one. With neither it is ignored. */
	const char *option;
	int (*translate)(const struct target *target, const char *value, struct err *err);
	int since;
};

struct dialect {
	const char *marker;
	const struct foreign_rule *rules;
	size_t count;
};

int foreign_add(struct submission *submission, size_t index, const char *name, const char *value,
		struct err *err)
{
	const struct option_rule *rule = rule_find(name, CLIENT_SBATCH, submission->release);

	if (!rule)
		return err_set(err, "sbatch has no option --%s", name);
	return option_add(submission, index, rule, value, FROM_DIRECTIVE, NULL, err);
}

static int add(const struct target *target, const char *name, const char *value, struct err *err)
{
	return foreign_add(target->submission, target->index, name, value, err);
}

static int bsub_hosts(const struct target *target, const char *value, struct err *err)
{
	auto_free char *hosts = xstrdup(value);

	for (char *space = hosts; (space = strchr(space, ' '));)
		*space = ',';
	return add(target, "nodelist", hosts, err);
}

/* LSF's default unit is the kilobyte. */
static int bsub_memory(const struct target *target, const char *value, struct err *err)
{
	bool bare = *value && isdigit((unsigned char)value[strlen(value) - 1]);
	auto_free char *size = xasprintf("%s%s", value, bare ? "K" : "");

	return add(target, "mem-per-cpu", size, err);
}

/* Of "least,most", the most counts. */
static int bsub_tasks(const struct target *target, const char *value, struct err *err)
{
	const char *comma = strchr(value, ',');

	if (comma && comma[1] == '\0')
		return err_verbatim(
			err, 1, "sbatch: error: #BSUB -n format not correct given: '%s'", value);
	return add(target, "ntasks", comma ? comma + 1 : value, err);
}

static int pbs_list(const struct target *target, const char *value, struct err *err)
{
	return pbs_resources(target->submission, target->index, value, err);
}

static int pbs_mail(const struct target *target, const char *value, struct err *err)
{
	auto_strv struct strv types = { 0 };
	auto_free char *list = NULL;

	if (strpbrk(value, "nN"))
		return add(target, "mail-type", "NONE", err);
	if (strpbrk(value, "bB"))
		strv_push(&types, "BEGIN");
	if (strpbrk(value, "eE"))
		strv_push(&types, "END");
	if (strpbrk(value, "aA"))
		strv_push(&types, "FAIL");
	list = strv_join(&types, ",");
	return add(target, "mail-type", list, err);
}

static int pbs_variables(const struct target *target, const char *value, struct err *err)
{
	const struct option_value *old =
		submission_find(target->submission, target->index, "export");
	auto_free char *list = NULL;

	/* A stronger source replaces the whole list. */
	if (old && old->origin != FROM_DIRECTIVE)
		old = NULL;
	list = old ? xasprintf("%s,%s", old->value, value) : xstrdup(value);
	/* Only the whole list is kept, or many lines would cost quadratic memory. */
	if (old)
		submission_unset(target->submission, target->index, "export");
	return add(target, "export", list, err);
}

static int pbs_attribute(const struct target *target, const char *value, struct err *err)
{
	if (strncasecmp(value, "umask=", strlen("umask=")) == 0)
		return add(target, "umask", value + strlen("umask="), err);
	if (strncasecmp(value, "depend=", strlen("depend=")) == 0)
		return add(target, "dependency", value + strlen("depend="), err);
	return 0;
}

static const struct foreign_rule bsub_rules[] = {
	{ 'c', "cwd", required_argument, .option = "chdir" },
	{ 'e', "error_file", required_argument, .option = "error" },
	{ 'J', "job_name", required_argument, .option = "job-name" },
	{ 'm', "hostname", required_argument, .translate = bsub_hosts },
	{ 'M', "memory_limit", required_argument, .translate = bsub_memory },
	{ 'n', NULL, required_argument, .translate = bsub_tasks },
	{ 'o', "output_file", required_argument, .option = "output" },
	{ 'q', "queue_name", required_argument, .option = "partition" },
	{ 'W', "time", required_argument, .option = "time" },
	{ 'x', "exclusive", no_argument, .option = "exclusive" },
};

static const struct foreign_rule pbs_rules[] = {
	{ 'a', "start_time", required_argument, .option = "begin" },
	{ 'A', "account", required_argument, .option = "account" },
	{ 'c', "checkpoint", required_argument, .option = NULL },
	{ 'C', "working_dir", required_argument, .option = NULL },
	{ 'd', NULL, required_argument, .option = "chdir", .since = 2302 },
	{ 'e', "error", required_argument, .option = "error" },
	{ 'h', "hold", no_argument, .option = "hold" },
	{ 'I', "interactive", no_argument, .option = NULL },
	{ 'j', NULL, required_argument, .option = NULL },
	{ 0, "join", optional_argument, .option = NULL },
	{ 'J', "job_array", required_argument, .option = "array" },
	{ 'k', "keep", required_argument, .option = NULL },
	{ 'l', "resource_list", required_argument, .translate = pbs_list },
	{ 'm', "mail_options", required_argument, .translate = pbs_mail },
	{ 'M', "mail_user_list", required_argument, .option = "mail-user" },
	{ 'N', "job_name", required_argument, .option = "job-name" },
	{ 'o', "out", required_argument, .option = "output" },
	{ 'p', "priority", required_argument, .option = "nice" },
	{ 'q', "destination", required_argument, .option = "partition" },
	{ 'r', "rerunable", required_argument, .option = NULL },
	{ 'S', "script_path", required_argument, .option = NULL },
	{ 't', "array", required_argument, .option = "array" },
	{ 'u', "running_user", required_argument, .option = NULL },
	{ 'v', "variable_list", required_argument, .translate = pbs_variables },
	{ 'V', "all_env", no_argument, .option = NULL },
	{ 'w', NULL, required_argument, .option = "chdir", .since = 2302 },
	{ 'W', "attributes", required_argument, .translate = pbs_attribute },
	{ 'z', "no_std", no_argument, .option = NULL },
};

static const struct dialect bsub = { "#BSUB", bsub_rules, ARRAY_LEN(bsub_rules) };
static const struct dialect pbs = { "#PBS", pbs_rules, ARRAY_LEN(pbs_rules) };

static int found(const void *row, const char *value, void *context, struct err *err)
{
	const struct foreign_rule *rule = row;

	if (rule->translate)
		return rule->translate(context, value, err);
	return rule->option ? add(context, rule->option, value, err) : 0;
}

static int scan_words(struct target *target, const struct dialect *dialect,
		      const struct strv *words, struct err *err)
{
	auto_free struct scan_option *options = xcalloc(dialect->count, sizeof(*options));
	auto_strv struct strv rest = { 0 };
	struct scanner scanner = {
		.client = "sbatch",
		.options = options,
		.stop_at_operand = true,
		.found = found,
		.context = target,
		.usage_hint = "sbatch: error: Unrecognized command line parameter ?",
		.usage_status = 1,
	};

	for (size_t i = 0; i < dialect->count; i++) {
		const struct foreign_rule *rule = &dialect->rules[i];

		if (target->submission->release >= rule->since)
			options[scanner.count++] =
				(struct scan_option){ rule->long_name, rule->letter, rule->has_arg,
						      rule };
	}
	if (scan_args(&scanner, strv_array(words), &rest, err) < 0)
		return -1;
	if (rest.n > 0)
		return err_verbatim(err, 1, "sbatch: error: Invalid argument: %s", rest.v[0]);
	return 0;
}

/* Returns 1 if the script has lines in @dialect, 0 if not, or -1. */
static int translate(struct target *target, const struct dialect *dialect, struct err *err)
{
	__attribute__((cleanup(script_line_free))) struct script_line line = {
		.file = target->submission->script_name,
		.next = target->submission->script,
	};
	auto_strv struct strv words = { 0 };
	unsigned int commands = 0;
	bool seen = false;

	while (commands <= COMMAND_LINES_MAX && script_next_line(&line)) {
		commands += line.text[0] != '#';
		if (!starts_with(line.text, dialect->marker))
			continue;
		seen = true;
		if (script_split(target->submission, &line, line.text + strlen(dialect->marker),
				 &words, err) < 0)
			return -1;
	}
	/* LSF's one long option with a single dash, where an option is expected. */
	for (size_t i = 0; dialect == &bsub && i < words.n; i += 2) {
		if (streq(words.v[i], "-cwd"))
			str_replace(&words.v[i], xstrdup("-c"));
	}
	return scan_words(target, dialect, &words, err) < 0 ? -1 : seen;
}

int foreign_translate(struct submission *submission, size_t index, struct err *err)
{
	struct target target = { submission, index };
	int seen = translate(&target, &bsub, err);

	if (seen == 0)
		seen = translate(&target, &pbs, err);
	return seen < 0 ? -1 : 0;
}
