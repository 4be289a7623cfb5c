/*
 * The frozen form: one flat object, with a member for each key. A rule is [value, layer, origin]
 * or, with a canonical path, [value, layer, origin, real]. A member that is missing has its
 * default, so a later sjail reads this one's; a member that is unknown is refused, since it may be
 * a denial.
 */
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys.h"

#define FROZEN_BYTES_MAX (16 << 20)

static struct json_object *freeze_rules(const struct rules *list)
{
	struct json_object *array = list->n ? json_object_new_array() : NULL;

	rules_each(rule, list) {
		struct json_object *entry = json_object_new_array();

		json_object_array_add(entry, json_object_new_string(rule->value));
		json_object_array_add(entry,
				      json_object_new_string(policy_layer_name(rule->layer)));
		json_object_array_add(entry,
				      json_object_new_string(rule->origin ? rule->origin : ""));
		if (rule->real)
			json_object_array_add(entry, json_object_new_string(rule->real));
		json_object_array_add(array, entry);
	}
	return array;
}

struct json_object *policy_freeze(const struct policy *policy)
{
	struct json_object *frozen = json_object_new_object();

	json_add_int(frozen, "version", POLICY_VERSION);
	keys_each(key) {
		struct json_object *member = NULL;

		switch (key->type) {
		case KEY_BOOL:
			json_add_bool(frozen, key->name, key_get(policy, key));
			break;
		case KEY_NUMBER:
		case KEY_ID:
			json_add_int(frozen, key->name, key_get(policy, key));
			break;
		case KEY_CHOICE:
			json_add_str(frozen, key->name, key->choices[key_get(policy, key)].name);
			break;
		case KEY_TEXT:
			json_add_str(frozen, key->name, *KEY_FIELD(char *const, policy, key));
			break;
		case KEY_STRINGS:
			json_add_strv(frozen, key->name, KEY_FIELD(const struct strv, policy, key));
			break;
		case KEY_LIST:
		case KEY_MAP:
			member = freeze_rules(KEY_FIELD(const struct rules, policy, key));
			break;
		case KEY_OBJECTS:
		case KEY_JSON:
			member =
				json_object_get(*KEY_FIELD(struct json_object *const, policy, key));
			break;
		}
		if (member)
			json_object_object_add(frozen, key->name, member);
	}
	return frozen;
}

static bool is_valid_text(const struct key *key, const char *text)
{
	auto_free char *clean = NULL;

	if (!text || !(key->flags & KEY_PATH))
		return text;
	clean = path_clean(text);
	return streq(clean, text);
}

static bool thaw_rule(struct rules *list, const struct key *key, struct json_object *entry)
{
	size_t count =
		json_object_is_type(entry, json_type_array) ? json_object_array_length(entry) : 0;
	const char *parts[4] = { 0 };

	if (count < 3 || count > 4)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!(parts[i] = json_as_str(json_object_array_get_idx(entry, i))))
			return false;
	if (!is_valid_text(key, parts[0]) || (parts[3] && !is_valid_text(key, parts[3])))
		return false;
	for (enum layer layer = LAYER_DEFAULT; layer <= LAYER_ENFORCE; layer++) {
		if (streq(parts[1], policy_layer_name(layer))) {
			rules_add(list, parts[0], layer, parts[2])->real = xstrdup(parts[3]);
			return true;
		}
	}
	return false;
}

static bool thaw_member(struct policy *policy, const struct key *key, struct json_object *frozen,
			struct json_object *value)
{
	int64_t number = json_get_int(frozen, key->name, -2);
	const char *text = json_as_str(value);

	switch (key->type) {
	case KEY_BOOL:
		key_put(policy, key, json_object_get_boolean(value));
		return json_object_is_type(value, json_type_boolean);
	case KEY_NUMBER:
	case KEY_ID:
		key_put(policy, key, number);
		return number >= (key->type == KEY_ID ? 0 : -1) && number <= UINT32_MAX;
	case KEY_CHOICE:
		for (number = 0; text && key->choices[number].name; number++) {
			key_put(policy, key, number);
			if (streq(key->choices[number].name, text))
				return true;
		}
		return false;
	case KEY_TEXT:
		*KEY_FIELD(char *, policy, key) = xstrdup(text);
		return is_valid_text(key, text);
	case KEY_STRINGS:
		return json_get_strv(frozen, key->name, KEY_FIELD(struct strv, policy, key));
	case KEY_LIST:
	case KEY_MAP:
		if (!json_object_is_type(value, json_type_array))
			return false;
		for (size_t i = 0; i < json_object_array_length(value); i++)
			if (!thaw_rule(KEY_FIELD(struct rules, policy, key), key,
				       json_object_array_get_idx(value, i)))
				return false;
		return true;
	case KEY_OBJECTS:
	case KEY_JSON:
		json_object_put(*KEY_FIELD(struct json_object *, policy, key));
		*KEY_FIELD(struct json_object *, policy, key) = json_object_get(value);
		return json_object_is_type(value, key->type == KEY_JSON ? json_type_object :
									  json_type_array);
	}
	return false;
}

static int other_version(struct err *err)
{
	return err_remedy(err,
			  "use the same version of sjail on every node, and submit the job again");
}

int policy_thaw(struct policy *policy, struct json_object *frozen, struct err *err)
{
	int64_t version = json_get_int(frozen, "version", 0);

	policy_init(policy);
	if (version < 1 || version > POLICY_VERSION) {
		err_set(err, "the frozen policy is not of a version from 1 to %d", POLICY_VERSION);
		return other_version(err);
	}
	json_object_object_foreach(frozen, name, value) {
		const struct key *key = key_find(name);

		if (streq(name, "version"))
			continue;
		if (!key || !thaw_member(policy, key, frozen, value)) {
			err_set(err, "the frozen policy has an %s \"%s\"",
				key ? "invalid" : "unknown", name);
			return other_version(err);
		}
	}
	keys_each(key)
		if (key->flags & KEY_REQUIRED &&
		    !json_object_object_get_ex(frozen, key->name, NULL))
			return err_set(err, "the frozen policy lacks \"%s\"", key->name);
	return 0;
}

int policy_to_fd(const struct policy *policy, struct err *err)
{
	auto_json struct json_object *frozen = policy_freeze(policy);
	const char *text = json_text(frozen);
	int fd = fd_from_memory("sjail-policy", text, strlen(text));

	return fd < 0 ? err_errno(err, "cannot store the policy") : fd;
}

int policy_from_fd(struct policy *policy, int fd, struct err *err)
{
	auto_json struct json_object *frozen = NULL;
	auto_free char *text = NULL;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return err_errno(err, "cannot read the frozen policy");
	if (!S_ISREG(st.st_mode) || st.st_size > FROZEN_BYTES_MAX)
		return err_set(err, "the frozen policy is not a file of at most %d bytes",
			       FROZEN_BYTES_MAX);
	text = xcalloc((size_t)st.st_size + 1, 1);
	if (pread(fd, text, (size_t)st.st_size, 0) != st.st_size)
		return err_errno(err, "cannot read the frozen policy");
	frozen = json_parse(text, (size_t)st.st_size, err);
	if (!frozen)
		return err_prefix(err, "the frozen policy");
	return policy_thaw(policy, frozen, err);
}
