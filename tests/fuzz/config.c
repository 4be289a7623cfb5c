/*
 * A config file, as each layer that reads one. What is accepted must freeze and thaw to the same,
 * and a project's file must leave no setting looser than it was.
 */
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/keys.h"
#include "policy/merge.h"

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	(void)fprintf(stderr, "broken: %s\n", what);
	abort();
}

static void start(struct policy *policy)
{
	policy_init(policy);
	keys_each(key)
		if (key->type == KEY_TEXT && key->flags & KEY_REQUIRED)
			*KEY_FIELD(char *, policy, key) = xstrdup("/nonexistent");
}

static void require_no_looser(const struct policy *policy)
{
	keys_each(key) {
		if (key->type == KEY_BOOL || key->type == KEY_NUMBER || key->type == KEY_CHOICE)
			require(key_within(key, key_get(policy, key), key->initial), key->name);
		else if (key->type == KEY_TEXT)
			require(!policy_source(policy, key->name), key->name);
		else if ((key->type == KEY_LIST || key->type == KEY_MAP) &&
			 !(key->flags & (KEY_DENIES | KEY_ONLY | KEY_INTERNAL)))
			require(!KEY_FIELD(const struct rules, policy, key)->n, key->name);
	}
	require(json_object_array_length(policy->credentials) == 0, "credentials");
}

/* Paths are cleaned only when they are resolved, which would look at this machine's files. */
static void require_round_trip(struct policy *policy)
{
	auto_json struct json_object *frozen = NULL, *again = NULL;
	auto_policy struct policy thawed = { 0 };
	struct err err = { 0 };

	keys_each(key)
		if (key->type == KEY_LIST && key->flags & KEY_PATH)
			rules_free(KEY_FIELD(struct rules, policy, key));
	str_replace(&policy->state_dir, xstrdup("/nonexistent"));
	frozen = policy_freeze(policy);
	require(policy_thaw(&thawed, frozen, &err) == 0, err.cause);
	again = policy_freeze(&thawed);
	require(streq(json_text(frozen), json_text(again)), "the round trip");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const enum layer layers[] = { LAYER_PROFILE, LAYER_SITE, LAYER_PROJECT,
					     LAYER_ENFORCE };
	struct err err;
	auto_json struct json_object *document =
		document_parse((const char *)data, size, "f", &err);
	auto_policy struct policy direct = { 0 };

	for (size_t i = 0; document && i < ARRAY_LEN(layers); i++) {
		auto_policy struct policy policy = { 0 };
		const struct merge merge = { .policy = &policy,
					     .context = &policy,
					     .layer = layers[i],
					     .origin = "f",
					     .base = "/nonexistent",
					     .check_only = true };

		start(&policy);
		if (merge_document(&merge, document, &err) < 0)
			continue;
		if (layers[i] == LAYER_PROJECT)
			require_no_looser(&policy);
		require_round_trip(&policy);
	}
	if (document)
		(void)policy_thaw(&direct, document, &err);
	return 0;
}
