#include "job/summary.h"

#include "base/mem.h"
#include "base/text.h"

/* Only these are told: others hold values, as slurm's variables and a proxy's URL do. */
static const char *const told[] = {
	"project",	 "filesystem.*",   "env.*",	     "network.mode",
	"network.allow", "network.deny",   "network.direct", "network.unfenced_jobs",
	"slurm.scope",	 "slurm.limits.*", "seccomp.*",	     "commands.block",
	"limits.*",	 "backend",	   "accept_gaps",    NULL
};

/* A frozen rule is an array that starts with its value. */
static void add_rules(struct json_object *policy, const char *key, struct json_object *rules)
{
	auto_strv struct strv values = { 0 };

	for (size_t i = 0; i < json_object_array_length(rules); i++) {
		struct json_object *rule = json_object_array_get_idx(rules, i);
		const char *value = json_object_is_type(rule, json_type_array) ?
					    json_as_str(json_object_array_get_idx(rule, 0)) :
					    NULL;

		if (value)
			strv_take(&values, starts_with(key, "env.") && !streq(key, "env.path") ?
						   env_name(value) :
						   xstrdup(value));
	}
	json_add_strv(policy, key, &values);
}

static struct json_object *describe_policy(struct json_object *frozen)
{
	struct json_object *policy = json_object_new_object();

	json_object_object_foreach(frozen, key, value) {
		if (!text_matches(key, told) || json_get_int(frozen, key, 0) < 0)
			continue;
		if (json_object_is_type(value, json_type_array))
			add_rules(policy, key, value);
		else
			json_object_object_add(policy, key, json_object_get(value));
	}
	return policy;
}

struct json_object *summary_of_ticket(const struct ticket *ticket, size_t index)
{
	struct json_object *summary = json_object_new_object();

	json_add_int(summary, "version", SUMMARY_VERSION);
	json_object_object_add(summary, "policy", describe_policy(ticket->policy));
	if (index < ticket->task_count) {
		json_add_str(summary, "multi_prog", ticket->tasks[index].multi_prog);
		json_add_str(summary, "task_prolog", ticket->tasks[index].prolog);
		json_add_str(summary, "task_epilog", ticket->tasks[index].epilog);
	}
	return summary;
}
