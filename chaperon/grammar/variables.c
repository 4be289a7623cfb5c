/* Options as input variables. */
#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"
#include "chaperon/grammar/value.h"

/* By this, PLUGIN_OPTION, a job's later calls inherit the SPANK options that it was given. */
#define SPANK_PREFIX "SLURM_SPANK__SLURM_SPANK_OPTION_"

/* srun reads each variable again with these and a component's number, weakest first. */
static const char *const group_infixes[] = { "_PACK_GROUP_", "_HET_GROUP_" };

/* The few entries of @env that can matter, so that a large one is searched only once. */
static void select_candidates(char *const *env, struct strv *candidates)
{
	static const char *const prefixes[] = { "SLURM", "SBATCH_", "SRUN_", "SALLOC_" };

	for (; env && *env; env++) {
		for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
			if (starts_with(*env, prefixes[i]))
				strv_push(candidates, *env);
		}
	}
}

static bool has_groups(const struct submission *submission, const struct option_rule *rule)
{
	return submission->client == CLIENT_SRUN && rule->type != TYPE_JOB_ID;
}

/* The component of the allocation that component @index of an srun runs in; the first, if many. */
static unsigned long group_of(const struct submission *submission, size_t index)
{
	const char *groups = submission_value(submission, index, "het-group");

	return groups ? strtoul(groups + (*groups == '['), NULL, 10) : index;
}

static int read_variable(struct submission *submission, size_t index,
			 const struct option_rule *rule, const char *name, char *const *env,
			 struct err *err)
{
	const char *value = env_get(env, name);

	if (value && option_add(submission, index, rule, value, FROM_ENV, name, err) < 0)
		return -1;
	for (size_t i = 0; has_groups(submission, rule) && i < ARRAY_LEN(group_infixes); i++) {
		auto_free char *grouped =
			xasprintf("%s%s%lu", name, group_infixes[i], group_of(submission, index));

		value = env_get(env, grouped);
		if (value && option_add(submission, index, rule, value, FROM_ENV, grouped, err) < 0)
			return -1;
	}
	return 0;
}

static int keep_variable(struct submission *submission, enum value_type type, const char *name,
			 const char *value, struct err *err)
{
	if (value_check(submission, type, name, value, err) < 0)
		return -1;
	env_set(&submission->variables, name, value);
	return 0;
}

static bool is_grouped_form(const char *variable, const char *name)
{
	unsigned long long group;

	if (!starts_with(variable, name))
		return false;
	variable += strlen(name);
	for (size_t i = 0; i < ARRAY_LEN(group_infixes); i++) {
		size_t length = strlen(group_infixes[i]);

		if (starts_with(variable, group_infixes[i]) && strlen(variable + length) <= 3)
			return text_to_uint(variable + length, COMPONENTS_MAX - 1, &group);
	}
	return false;
}

/* With --het-group=0,1 one component of the command line needs the variables of several groups. */
static int keep_groups(struct submission *submission, const struct option_rule *rule,
		       const char *name, char *const *env, struct err *err)
{
	for (char *const *entry = env; *entry; entry++) {
		auto_free char *variable = starts_with(*entry, name) ? env_name(*entry) : NULL;
		const char *value = strchr(*entry, '=');

		if (!variable || !value || !is_grouped_form(variable, name))
			continue;
		if (option_check_allowed(rule, variable, err) < 0)
			return -1;
		if (rule->use == USE_PASSED &&
		    keep_variable(submission, rule->type, variable, value + 1, err) < 0)
			return -1;
	}
	return 0;
}

static int read_rule(struct submission *submission, const struct option_rule *rule,
		     char *const *env, struct err *err)
{
	auto_strv struct strv names = { 0 };

	rule_variables(rule, submission->client, &names);
	strv_each(name, &names) {
		if (has_groups(submission, rule) &&
		    keep_groups(submission, rule, *name, env, err) < 0)
			return -1;
		for (size_t i = 0; i < submission->component_count; i++) {
			if (read_variable(submission, i, rule, *name, env, err) < 0)
				return -1;
		}
	}
	return 0;
}

/* The site's option with the longest name that ends @variable; the plugin's name is not known. */
static const struct option_rule *site_rule_of(const struct submission *submission,
					      const char *variable)
{
	const struct option_rule *best = NULL;

	for (const struct option_rule *rule = submission->site_rules; rule->name; rule++) {
		auto_free char *ending = xasprintf("_%s", rule->name);

		for (char *at = ending; *at; at++)
			*at = isalnum((unsigned char)*at) ? *at : '_';
		if (ends_with(variable + strlen(SPANK_PREFIX), ending) &&
		    (!best || strlen(rule->name) > strlen(best->name)))
			best = rule;
	}
	return best;
}

/* As a word: the variable itself could name an option of another plugin's, which has no row. */
static int inherit_site_option(struct submission *submission, const char *entry, struct err *err)
{
	auto_free char *variable = env_name(entry);
	const struct option_rule *rule = site_rule_of(submission, variable);
	const char *value = rule && rule->type != TYPE_FLAG ? entry + strlen(variable) + 1 : NULL;

	for (size_t i = 0; rule && i < submission->component_count; i++) {
		const struct option_value *given = submission_find(submission, i, rule->name);

		if ((!given || given->origin != FROM_ARGV) &&
		    option_add(submission, i, rule, value, FROM_ARGV, NULL, err) < 0)
			return -1;
	}
	return 0;
}

int submission_parse_env(struct submission *submission, char *const *env, struct err *err)
{
	auto_strv struct strv candidates = { 0 };

	if (submission->stopped)
		return 0;
	select_candidates(env, &candidates);
	env = strv_array(&candidates);
	for (size_t i = 0; i < option_rule_count; i++) {
		const struct option_rule *rule = &option_rules[i];

		if (rule_applies(rule, submission->client, submission->release) &&
		    read_rule(submission, rule, env, err) < 0)
			return -1;
	}
	for (size_t i = 0; i < variable_rule_count; i++) {
		const struct variable_rule *rule = &variable_rules[i];
		const char *value =
			rule->clients & submission->client ? env_get(env, rule->name) : NULL;

		if (value && keep_variable(submission, rule->type, rule->name, value, err) < 0)
			return -1;
	}
	strv_each(entry, &candidates) {
		if (starts_with(*entry, SPANK_PREFIX) && strchr(*entry, '=') &&
		    inherit_site_option(submission, *entry, err) < 0)
			return -1;
	}
	/* Only now is it known whether SBATCH_IGNORE_PBS is set. */
	for (size_t i = 0; submission->script && i < submission->component_count; i++) {
		if (!submission_find(submission, i, "ignore-pbs") &&
		    foreign_translate(submission, i, err) < 0)
			return -1;
	}
	return 0;
}

void submission_exit_error(char *const *env, struct err *err)
{
	const char *value = env_get(env, "SLURM_EXIT_ERROR");
	long status = value ? strtol(value, NULL, 10) & 0xff : 0;

	if (status && err->verbatim && err->status == 1 && !err->fatal)
		err->status = (int)status;
}
