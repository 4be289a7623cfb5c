/* The options of a submission: adding them, and finding the one that applies. */
#include "chaperon/grammar/submission.h"

#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"
#include "chaperon/grammar/value.h"

int component_add(struct submission *submission, struct err *err)
{
	if (submission->component_count == COMPONENTS_MAX) {
		err_set(err, "the job has more than %d components", COMPONENTS_MAX);
		return err_remedy(err, "split it into several jobs");
	}
	(void)ARRAY_PUSH(submission->components, submission->component_count);
	return 0;
}

int option_check_allowed(const struct option_rule *rule, const char *variable, struct err *err)
{
	if (rule->use != USE_REFUSED)
		return 0;
	if (!variable) {
		err_set(err, "--%s is refused: %s", rule->name, rule->reason);
		return err_remedy(err, "%s", rule->remedy);
	}
	err_set(err, "%s (--%s) is refused: %s", variable, rule->name, rule->reason);
	return err_remedy(err, "unset %s; %s", variable, rule->remedy);
}

/* How Slurm reads the variable of a flag. */
static bool turns_on(const char *value)
{
	char *end;

	if (*value == '\0' || strcasecmp(value, "yes") == 0)
		return true;
	return strtol(value, &end, 10) != 0 && *end == '\0';
}

int option_add(struct submission *submission, size_t index, const struct option_rule *rule,
	       const char *value, enum option_origin origin, const char *variable, struct err *err)
{
	struct component *component = &submission->components[index];
	auto_free char *label = variable ? xstrdup(variable) : xasprintf("--%s", rule->name);
	bool cleared = variable && rule->type == TYPE_FLAG && value && !turns_on(value);

	if (cleared && rule->use != USE_PASSED)
		return 0;
	if (option_check_allowed(rule, variable, err) < 0)
		return -1;
	if (rule->optional && value && *value == '\0')
		value = NULL;
	if (value && value_check(submission, rule->type, label, value, err) < 0)
		return -1;
	if (component->option_count == COMPONENT_OPTIONS_MAX) {
		err_set(err, "the job has more than %d options", COMPONENT_OPTIONS_MAX);
		return err_remedy(err, "leave out the repeated ones");
	}
	*ARRAY_PUSH(component->options, component->option_count) = (struct option_value){
		.rule = rule,
		.name = rule->name,
		.value = xstrdup(value),
		.origin = origin,
		.variable = xstrdup(variable),
		.cleared = cleared,
	};
	return 0;
}

static void option_free(struct option_value *option)
{
	free(option->value);
	free(option->variable);
}

void submission_free(struct submission *submission)
{
	for (size_t i = 0; i < submission->component_count; i++) {
		struct component *component = &submission->components[i];

		for (size_t j = 0; j < component->option_count; j++)
			option_free(&component->options[j]);
		free(component->options);
		strv_free(&component->command);
	}
	free(submission->components);
	free(submission->site_rules);
	strv_free(&submission->site_names);
	strv_free(&submission->variables);
	free(submission->script);
	free(submission->script_name);
	*submission = (struct submission){ 0 };
}

/* The strongest and last option of @component that sets or unsets @name, from @weakest up. */
static const struct option_value *last_word(const struct component *component, const char *name,
					    enum option_origin weakest)
{
	const struct option_value *best = NULL;

	for (size_t i = 0; i < component->option_count; i++) {
		const struct option_value *option = &component->options[i];
		const char *cancels = option->rule->cancels;

		if (!streq(option->name, name) && !(cancels && streq(cancels, name)))
			continue;
		if (option->origin >= (best ? best->origin : weakest))
			best = option;
	}
	return best;
}

static const struct option_value *carried_over(const struct submission *submission, size_t index,
					       const char *name)
{
	const struct option_value *option = NULL;

	for (size_t i = index; !option && i-- > 0;)
		option = last_word(&submission->components[i], name, FROM_DIRECTIVE);
	/* sbatch reads its whole command line once before it turns to the first component. */
	if (submission->client == CLIENT_SBATCH) {
		for (size_t i = submission->component_count; !option && i-- > index;)
			option = last_word(&submission->components[i], name, FROM_ARGV);
	}
	return option && !option->rule->per_component ? option : NULL;
}

const struct option_value *submission_find(const struct submission *submission, size_t index,
					   const char *name)
{
	const struct option_value *option;

	if (index >= submission->component_count)
		return NULL;
	option = last_word(&submission->components[index], name, FROM_DIRECTIVE);
	if (!option)
		option = carried_over(submission, index, name);
	return option && !option->cleared && streq(option->name, name) ? option : NULL;
}

const char *submission_value(const struct submission *submission, size_t index, const char *name)
{
	const struct option_value *option = submission_find(submission, index, name);

	return option ? option->value : NULL;
}

int submission_set(struct submission *submission, size_t index, const char *name, const char *value,
		   struct err *err)
{
	const struct option_rule *rule = rule_find(name, submission->client, submission->release);
	/* @value may belong to an option that is about to go. */
	auto_free char *copy = xstrdup(value);

	if (!rule || rule->unnamed)
		return err_set(err, "%s has no option --%s", client_name(submission->client), name);
	if (value ? rule->type == TYPE_FLAG : rule->type != TYPE_FLAG && !rule->optional)
		return err_set(err, "--%s %s", name, value ? "takes no value" : "needs a value");
	submission_unset(submission, index, rule->name);
	if (rule->cancels)
		submission_unset(submission, index, rule->cancels);
	return option_add(submission, index, rule, copy, FROM_ARGV, NULL, err);
}

void submission_unset(struct submission *submission, size_t index, const char *name)
{
	struct component *component = &submission->components[index];
	size_t kept = 0;

	for (size_t i = 0; i < component->option_count; i++) {
		if (streq(component->options[i].name, name))
			option_free(&component->options[i]);
		else
			component->options[kept++] = component->options[i];
	}
	component->option_count = kept;
}
