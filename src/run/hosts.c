#include "run/hosts.h"

#include "base/text.h"
#include "policy/hostrule.h"

void hosts_init(struct hosts *hosts, const struct policy *policy, const char *jail)
{
	*hosts = (struct hosts){ .policy = policy,
				 .jail = jail,
				 .reached = json_object_new_object(),
				 .refused = json_object_new_object() };
}

void hosts_free(struct hosts *hosts)
{
	json_object_put(hosts->reached);
	json_object_put(hosts->refused);
}

bool hosts_needs_user(struct json_object *refusal)
{
	return !json_get_bool(refusal, "granted") && !json_get_bool(refusal, "background");
}

static bool rule_names(const char *text, const char *target)
{
	struct hostrule rule;
	unsigned int port = 0;
	struct err ignored;
	struct host host;

	return hostrule_parse_allow(&rule, text, &ignored) == 0 &&
	       host_parse_port(&host, &port, target, &ignored) == 0 &&
	       hostrule_matches(&rule, &host, port);
}

static bool is_background(const struct policy *policy, const char *target)
{
	auto_strv struct strv rules = { 0 };

	json_get_strv(policy->agent.section, "background", &rules);
	strv_each(rule, &rules)
		if (rule_names(*rule, target))
			return true;
	return false;
}

/* Returns NULL if there is no room for @target. */
static struct json_object *count(struct json_object *list, const char *target, int64_t *more)
{
	struct json_object *item = json_get(list, target, json_type_object);

	if (!item && json_object_object_length(list) == HOSTS_MAX) {
		++*more;
		return NULL;
	}
	if (!item) {
		item = json_object_new_object();
		json_add_text(item, "target", target);
		json_object_object_add(list, target, item);
	}
	json_add_int(item, "count", json_get_int(item, "count", 0) + 1);
	return item;
}

static void note_connection(struct hosts *hosts, struct json_object *record, const char *target)
{
	const char *reason = json_get_str(record, "denied");
	struct json_object *item;

	if (streq(json_get_str(record, "verdict") ?: "", "allowed") &&
	    !json_get_str(record, "error"))
		count(hosts->reached, target, &hosts->more_reached);
	item = reason ? count(hosts->refused, target, &hosts->more_refused) : NULL;
	if (!item)
		return;
	json_add_text(item, "reason", reason);
	json_add_bool(item, "grantable", json_get_bool(record, "grantable"));
	json_add_bool(item, "granted", false);
	json_add_bool(item, "background", is_background(hosts->policy, target));
}

static void note_grant(struct hosts *hosts, const char *rule, bool given)
{
	json_object_object_foreach(hosts->refused, target, item)
		if (json_get_bool(item, "grantable") && rule_names(rule, target))
			json_add_bool(item, "granted", given);
}

bool hosts_note(struct json_object *record, void *context)
{
	const char *event = json_get_str(record, "event") ?: "";
	const char *target = json_get_str(record, "target"), *rule = json_get_str(record, "rule");
	struct hosts *hosts = context;

	if (rule && (streq(event, "grant") || streq(event, "revoke")))
		note_grant(hosts, rule, streq(event, "grant"));
	if (target && streq(event, "connect") &&
	    streq(json_get_str(record, "jail") ?: "", hosts->jail))
		note_connection(hosts, record, target);
	return true;
}
