/*
 * What the real client is given. Each option goes back the way it came, repeats included, so that
 * Slurm applies its own precedence and complains as it would have.
 */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/table.h"

static bool names_file(const struct option_value *option)
{
	return option->rule->type == TYPE_HOSTS && strchr(option->value, '/');
}

/* Returns 1 if the real client is to get @option, 0 if not, or -1. */
static int is_passed(const struct submission *submission, size_t index,
		     const struct option_value *option, struct err *err)
{
	if (option->rule->use != USE_PASSED)
		return 0;
	if (!names_file(option))
		return 1;
	/* Slurm would not open the file of an option that a later one overrides. */
	if (submission_find(submission, index, option->name) != option)
		return 0;
	err_set(err, "--%s is refused: Slurm would read %s outside the sandbox", option->name,
		option->value);
	return err_remedy(err, "list the nodes themselves");
}

int submission_emit(const struct submission *submission, size_t index, struct strv *words,
		    struct strv *env, struct err *err)
{
	const struct component *component = &submission->components[index];

	strv_each(entry, &submission->variables)
		env_put(env, *entry);
	for (size_t i = 0; i < component->option_count; i++) {
		const struct option_value *option = &component->options[i];
		int passed = is_passed(submission, index, option, err);

		if (passed < 0)
			return -1;
		if (!passed || option->origin == FROM_DIRECTIVE)
			continue;
		if (option->origin == FROM_ENV)
			env_set(env, option->variable, option->value ? option->value : "");
		else if (option->value)
			strv_pushf(words, "--%s=%s", option->name, option->value);
		else
			strv_pushf(words, "--%s", option->name);
	}
	return 0;
}

/* No passed value holds a control character, so each stays on its line. */
static void add_directive(struct buf *script, const struct option_value *option)
{
	buf_addf(script, "#SBATCH --%s", option->name);
	if (option->value) {
		buf_add_str(script, "=\"");
		for (const char *at = option->value; *at; at++) {
			if (*at == '"' || *at == '\\')
				buf_add_char(script, '\\');
			buf_add_char(script, *at);
		}
		buf_add_char(script, '"');
	}
	buf_add_char(script, '\n');
}

int submission_emit_directives(const struct submission *submission, struct buf *script,
			       struct err *err)
{
	for (size_t index = 0; index < submission->component_count; index++) {
		const struct component *component = &submission->components[index];

		if (index > 0)
			buf_addf(script, "#SBATCH %s\n",
				 submission->old_separator ? "packjob" : "hetjob");
		if (component->old_marker)
			buf_add_str(script, "#SLURM\n");
		for (size_t i = 0; i < component->option_count; i++) {
			const struct option_value *option = &component->options[i];
			int passed = is_passed(submission, index, option, err);

			if (passed < 0)
				return -1;
			if (passed && option->origin == FROM_DIRECTIVE)
				add_directive(script, option);
		}
	}
	return 0;
}
