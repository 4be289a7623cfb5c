/* The agent's command line. */
#include "base/path.h"
#include "base/text.h"
#include "plan/agent/agent.h"

bool agent_is_command(const struct policy *policy, const char *command)
{
	auto_strv struct strv names = { 0 };

	if (!policy->agent.name || !command)
		return false;
	strv_push(&names, policy->agent.name);
	json_get_strv(policy->agent.section, "commands", &names);
	return strv_has(&names, path_base(command));
}

/* Has the user chosen a mode? Most agents refuse two. */
static bool user_chose(struct json_object *no_prompts, char *const *words)
{
	auto_strv struct strv patterns = { 0 };

	json_get_strv(no_prompts, "unless", &patterns);
	for (; *words && !streq(*words, "--"); words++)
		if (text_matches(*words, (const char *const *)strv_array(&patterns)))
			return true;
	return false;
}

void agent_command(struct strv *argv, const struct policy *policy, char *const *command)
{
	struct json_object *section = policy->agent.section;
	struct json_object *no_prompts = json_get(section, "no_prompts", json_type_object);
	auto_strv struct strv subcommands = { 0 };

	json_get_strv(section, "subcommands", &subcommands);
	if (!agent_is_command(policy, command[0]) ||
	    (command[1] && strv_has(&subcommands, command[1]))) {
		strv_extend(argv, command);
		return;
	}
	strv_push(argv, command[0]);
	json_get_strv(section, "args", argv);
	if (policy->agent.skip_permissions && !user_chose(no_prompts, command + 1))
		json_get_strv(no_prompts, "args", argv);
	strv_extend(argv, command + 1);
}
