/* Options as words: on the command line, and in a script's #SBATCH lines. */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"
#include "chaperon/grammar/scan.h"

#define EXIT_BAD_OPTION 255
#define SCAN_STOPPED 1
#define SEPARATOR ":"

struct target {
	struct submission *submission;
	size_t index;
	enum option_origin origin;
};

static bool in_table(const char *name)
{
	for (size_t i = 0; i < option_rule_count; i++) {
		if (streq(option_rules[i].name, name))
			return true;
	}
	return false;
}

/* Makes rows of slurm.options. A site cannot redefine an option of Slurm's own. */
static void add_site_rules(struct submission *submission)
{
	const struct rules *options = &submission->policy->slurm.options;

	submission->site_rules = xcalloc(options->n + 1, sizeof(*submission->site_rules));
	rules_each(entry, options) {
		size_t length = strcspn(entry->value, "=[");
		auto_free char *name = xstrndup(entry->value, length);
		size_t count = submission->site_names.n;

		if (length == 0 || in_table(name) || strv_has(&submission->site_names, name))
			continue;
		strv_push(&submission->site_names, name);
		submission->site_rules[count] = (struct option_rule){
			.name = submission->site_names.v[count],
			.clients = submission->client,
			.use = USE_PASSED,
			.type = entry->value[length] ? TYPE_TEXT : TYPE_FLAG,
			.optional = entry->value[length] == '[',
		};
	}
}

static struct scan_option scan_option_for(const char *name, char letter,
					  const struct option_rule *rule)
{
	int has_arg = rule->optional ? optional_argument : required_argument;

	return (struct scan_option){ name, letter, rule->type == TYPE_FLAG ? no_argument : has_arg,
				     rule };
}

static struct scan_option *scan_options(const struct submission *submission, size_t *count)
{
	struct scan_option *options =
		xcalloc(option_rule_count + submission->site_names.n, sizeof(*options));

	*count = 0;
	for (size_t i = 0; i < option_rule_count; i++) {
		const struct option_rule *row = &option_rules[i], *rule = row;

		if (row->unnamed || !rule_applies(row, submission->client, submission->release))
			continue;
		if (row->use == USE_ALIAS)
			rule = rule_find(row->same_as, submission->client, submission->release);
		options[(*count)++] = scan_option_for(row->name, row->letter, rule);
	}
	for (const struct option_rule *rule = submission->site_rules; rule->name; rule++)
		options[(*count)++] = scan_option_for(rule->name, 0, rule);
	return options;
}

static int found(const void *row, const char *value, void *context, struct err *err)
{
	const struct option_rule *rule = row;
	const struct target *target = context;

	if (rule->argv_only && target->origin != FROM_ARGV)
		return 0;
	if (option_add(target->submission, rule->stops ? 0 : target->index, rule, value,
		       target->origin, NULL, err) < 0)
		return -1;
	target->submission->stopped = rule->stops;
	return rule->stops ? SCAN_STOPPED : 0;
}

int options_scan(struct submission *submission, size_t index, enum option_origin origin,
		 char *const *words, struct strv *rest, struct err *err)
{
	const char *client = client_name(submission->client);
	auto_free char *hint = xasprintf("Try \"%s --help\" for more information", client);
	struct target target = { submission, index, origin };
	size_t count;
	auto_free struct scan_option *options = scan_options(submission, &count);
	struct scanner scanner = {
		/* srun and salloc take the separator for their name in later components. */
		.client = index > 0 && submission->client != CLIENT_SBATCH ? SEPARATOR : client,
		.options = options,
		.count = count,
		.stop_at_operand = true,
		.found = found,
		.context = &target,
		.usage_hint = hint,
		.usage_status = EXIT_BAD_OPTION,
	};

	return scan_args(&scanner, words, rest, err) < 0 ? -1 : 0;
}

/*
 * Takes the last component's command from @rest, the words after its options. Returns the index in
 * @rest at which the next component starts, or 0 if there is none.
 */
static size_t take_command(struct submission *submission, const struct strv *rest)
{
	struct strv *command = &submission->components[submission->component_count - 1].command;

	for (size_t i = 0; i < rest->n; i++) {
		bool separator = streq(rest->v[i], SEPARATOR);

		if (separator && (i == 0 || submission->client == CLIENT_SRUN))
			return i + 1;
		/* sbatch drops a separator even from its script's arguments. */
		if (!separator || submission->client == CLIENT_SALLOC)
			strv_push(command, rest->v[i]);
	}
	return 0;
}

int submission_parse_args_as(struct submission *submission, int release, enum submit_client client,
			     const struct policy *policy, char *const *args, struct err *err)
{
	auto_strv struct strv words = { 0 };
	size_t index = 0;

	*submission = (struct submission){ .client = client, .policy = policy, .release = release };
	add_site_rules(submission);
	strv_extend(&words, args);
	for (;; index++) {
		auto_strv struct strv rest = { 0 };
		size_t next;

		if (component_add(submission, err) < 0 ||
		    options_scan(submission, index, FROM_ARGV, strv_array(&words), &rest, err) < 0)
			return -1;
		next = take_command(submission, &rest);
		if (next == 0)
			break;
		strv_free(&words);
		strv_extend(&words, rest.v + next);
	}
	if (submission_find(submission, 0, "wrap") && submission->components[index].command.n > 0)
		return err_verbatim(
			err, 1, "sbatch: error: Script arguments not permitted with --wrap option");
	return 0;
}

int submission_parse_args(struct submission *submission, enum submit_client client,
			  const struct policy *policy, char *const *args, struct err *err)
{
	return submission_parse_args_as(submission, release_built_for(), client, policy, args, err);
}
