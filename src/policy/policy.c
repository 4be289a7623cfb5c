/* A policy's lifetime, and its lists. */
#include "policy/policy.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/keys.h"

struct rule *rules_add(struct rules *list, const char *value, enum layer layer, const char *origin)
{
	struct rule *rule = ARRAY_PUSH(list->v, list->n);

	*rule = (struct rule){ .value = xstrdup(value), .layer = layer, .origin = xstrdup(origin) };
	return rule;
}

void rules_remove(struct rules *list, size_t index)
{
	struct rule *rule = &list->v[index];

	free(rule->value);
	free(rule->real);
	free(rule->origin);
	memmove(rule, rule + 1, (--list->n - index) * sizeof(*rule));
}

bool rules_have(const struct rules *list, const char *value)
{
	rules_each(rule, list)
		if (streq(rule->value, value))
			return true;
	return false;
}

void rules_free(struct rules *list)
{
	while (list->n)
		rules_remove(list, list->n - 1);
	free(take_ptr(&list->v));
}

char *rules_text(const struct rules *list)
{
	struct buf text = { 0 };

	rules_each(rule, list)
		buf_addf(&text, "%s%s", text.len ? ", " : "", rule->value);
	if (!list->n)
		buf_add_str(&text, "nothing");
	return buf_take(&text);
}

void policy_add_found(struct rules *list, const char *path, const char *real, const char *origin)
{
	char *copy = xstrdup(real);

	rules_add(list, path, LAYER_AUTO, origin)->real = copy;
}

void policy_hide(struct policy *policy, const char *real, enum layer layer, const char *origin)
{
	rules_add(&policy->fs.hide, real, layer, origin)->real = xstrdup(real);
}

void policy_init(struct policy *policy)
{
	keys_each(key) {
		if (key->type == KEY_BOOL || key->type == KEY_NUMBER)
			key_put(policy, key, key->initial);
		else if (key->type == KEY_OBJECTS)
			*KEY_FIELD(struct json_object *, policy, key) = json_object_new_array();
	}
}

void policy_free(struct policy *policy)
{
	keys_each(key) {
		if (key->type == KEY_TEXT)
			free(*KEY_FIELD(char *, policy, key));
		else if (key->type == KEY_LIST || key->type == KEY_MAP)
			rules_free(KEY_FIELD(struct rules, policy, key));
		else if (key->type == KEY_OBJECTS || key->type == KEY_JSON)
			json_object_put(*KEY_FIELD(struct json_object *, policy, key));
		else if (key->type == KEY_STRINGS)
			strv_free(KEY_FIELD(struct strv, policy, key));
	}
	if (policy->enforced)
		policy_free(policy->enforced);
	free(policy->enforced);
	strv_free(&policy->files_read);
	*policy = (struct policy){ 0 };
}

const struct rule *policy_source(const struct policy *policy, const char *key)
{
	rules_each(source, &policy->sources)
		if (streq(source->value, key))
			return source;
	return NULL;
}

void policy_set_source(struct policy *policy, const struct key *key, enum layer layer,
		       const char *origin)
{
	const struct rule *old = policy_source(policy, key->name);

	if (old)
		rules_remove(&policy->sources, (size_t)(old - policy->sources.v));
	rules_add(&policy->sources, key->name, layer, origin);
}

const char *policy_layer_name(enum layer layer)
{
	static const char *const names[] = { "default", "auto", "profile", "site",   "user",
					     "grant",	"flag", "project", "enforce" };

	return names[layer];
}

char *policy_value_text(const struct policy *policy, const char *name)
{
	const struct key *key = key_find(name);
	int64_t value;

	if (!key || !key_is_scalar(key))
		abort();
	if (key->type == KEY_TEXT) {
		const char *text = *KEY_FIELD(char *const, policy, key);

		return xstrdup(text ? text : "null");
	}
	value = key_get(policy, key);
	if (key->type == KEY_CHOICE)
		return xstrdup(key->choices[value].name);
	if (key->type == KEY_BOOL)
		return xstrdup(value ? "true" : "false");
	return value < 0 ? xstrdup("null") : xasprintf("%" PRId64, value);
}

bool policy_allows_backend(const struct policy *policy, enum backend_name backend)
{
	return !policy->backends.n ||
	       rules_have(&policy->backends, key_find("backend")->choices[backend].name);
}
