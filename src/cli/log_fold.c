#include "cli/log_fold.h"

#include <time.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/audit.h"

#define GROUPS_MAX 100000 /* past it, records are shown as they are */

static const char *text_of(struct json_object *record, const char *key)
{
	return json_get_str(record, key) ?: "";
}

static bool is_query(struct json_object *record)
{
	static const char *const queries[] = { "sacct",	 "sacctmgr", "seff",  "sinfo", "sprio",
					       "squeue", "sshare",   "sstat", NULL };

	return streq(text_of(record, "event"), "request") &&
	       streq(text_of(record, "verdict"), "allowed") &&
	       text_matches(text_of(record, "command"), queries);
}

/* A job's script that ends is news, and so is any failure; a step that succeeds is not. */
static bool is_routine(struct json_object *record)
{
	const char *event = text_of(record, "event");

	return (streq(event, "enter") && !json_get_bool(record, "forced")) ||
	       (streq(event, "end") && json_get_str(record, "task") &&
		json_get_int(record, "status", -1) == 0);
}

/* What the records of one group share, or NULL for a record that is never folded. */
static char *key_of(struct json_object *record)
{
	static const char *const repeated[] = { "connect", "http", "inject", "refresh", NULL };
	static const char *const members[] = { "jail",	"event",  "verdict", "target",	  "reason",
					       "error", "method", "command", "credential" };
	struct buf key = { 0 };

	if (!text_matches(text_of(record, "event"), repeated) && !is_query(record))
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(members); i++)
		buf_addf(&key, "%zu:%s", strlen(text_of(record, members[i])),
			 text_of(record, members[i]));
	return buf_take(&key);
}

void log_fold_free(struct log_fold *fold)
{
	json_object_put(fold->groups);
}

bool log_fold_count(struct json_object *record, void *context)
{
	auto_free char *key = key_of(record);
	struct log_fold *fold = context;
	struct json_object *group;

	if (!key)
		return true;
	if (!fold->groups)
		fold->groups = json_object_new_object();
	group = json_get(fold->groups, key, json_type_object);
	if (!group && json_object_object_length(fold->groups) == GROUPS_MAX)
		return true;
	if (!group) {
		group = json_object_new_object();
		json_object_object_add(fold->groups, key, group);
	}
	json_add_int(group, "times", json_get_int(group, "times", 0) + 1);
	json_add_int(group, "last", audit_time(record));
	return true;
}

bool log_fold_show(struct log_fold *fold, struct json_object *record)
{
	static const char *const said_twice[] = { "host", "port", "denied", "grantable" };
	auto_free char *key = key_of(record);
	struct json_object *group = key ? json_get(fold->groups, key, json_type_object) : NULL;
	time_t last = (time_t)json_get_int(group, "last", 0);
	struct tm parts = { 0 };
	char stamp[32] = "";

	if (is_routine(record) || json_get_bool(group, "shown")) {
		fold->left_out++;
		return false;
	}
	for (size_t i = 0; key && i < ARRAY_LEN(said_twice); i++)
		json_object_object_del(record, said_twice[i]);
	if (streq(text_of(record, "verdict"), "allowed") && json_get_str(record, "entry")) {
		/* A submission's rebuilt words are sjail's own; the report has the user's. */
		json_object_object_del(record, "args");
		json_object_object_del(record, "entry");
	}
	if (json_get_int(group, "times", 0) < 2)
		return true;
	json_add_bool(group, "shown", true);
	localtime_r(&last, &parts);
	(void)strftime(stamp, sizeof(stamp), "%FT%T", &parts);
	/* These differ within a group. */
	json_object_object_del(record, "path");
	json_object_object_del(record, "args");
	json_object_object_del(record, "address");
	json_add_int(record, "times", json_get_int(group, "times", 0));
	json_add_str(record, "last", stamp);
	return true;
}
