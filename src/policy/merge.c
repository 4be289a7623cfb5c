#include "policy/merge.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/accents.h"
#include "policy/credential.h"
#include "policy/keys.h"
#include "policy/mistyped.h"
#include "policy/path_trust.h"

#define NUMBER_MAX INT32_MAX

static int wrong_type(const char *wanted, struct json_object *value, struct err *err)
{
	static const char *const names[] = {
		[json_type_null] = "null",
		[json_type_boolean] = "true or false",
		[json_type_double] = "a floating-point number",
		[json_type_int] = "a number",
		[json_type_object] = "an object",
		[json_type_array] = "a list",
		[json_type_string] = "a string",
	};

	return err_set(err, "expected %s, found %s", wanted, names[json_object_get_type(value)]);
}

static int only_tightens(struct err *err)
{
	err_set(err, "a project's file can only tighten the policy");
	return err_remedy(
		err, "if you want this setting, move it to your own config, under \"projects\"");
}

/* Expands @text as written; or with its accents in another form, if only that one exists. */
static char *expand_existing(const struct merge *merge, const char *text, struct err *err)
{
	auto_strv struct strv spellings = { 0 };

	if (merge->layer != LAYER_FLAG && !merge->check_only)
		accents_spellings(&spellings, text);
	for (size_t i = 0; spellings.n > 1 && i < spellings.n; i++) {
		auto_free char *path = merge_expand_path(merge, spellings.v[i], err);

		if (path && access(path, F_OK) == 0)
			return take_ptr(&path);
	}
	return merge_expand_path(merge, text, err);
}

/* The checked and expanded form of one string. */
static char *read_string(const struct merge *merge, const struct key *key, const char *text,
			 struct err *err)
{
	/* A file's name may hold anything, but in config "\t" and "\n" are slips. */
	bool any_byte = key->flags & KEY_PATH && merge->layer == LAYER_FLAG;
	struct merge paths = *merge;

	/* These would mean something else in each project, which nobody intends. */
	if (key->type == KEY_TEXT || (merge->layer == LAYER_ENFORCE && !(key->flags & KEY_PROJECT)))
		paths.base = NULL;

	if (!text || (!any_byte && text_has_control(text)))
		err_set(err, "a value holds a control character");
	else if (!*text)
		err_set(err, "a value is empty");
	else if (strlen(text) >= CONFIG_VALUE_MAX)
		err_set(err, "a value is longer than %d bytes", CONFIG_VALUE_MAX - 1);
	else if (key->flags & KEY_PATH)
		return key->flags & KEY_DENIES ? merge_expand_path(&paths, text, err) :
						 expand_existing(&paths, text, err);
	else if (!key->check || key->check(text, err) == 0)
		return xstrdup(text);
	return NULL;
}

static int read_number(const struct key *key, struct json_object *value, int64_t *number,
		       struct err *err)
{
	auto_free char *choices = NULL;

	if (key->type == KEY_BOOL) {
		*number = json_object_get_boolean(value);
		return json_object_is_type(value, json_type_boolean) ?
			       0 :
			       wrong_type("true or false", value, err);
	}
	if (key->type == KEY_NUMBER) {
		/* To the jail, a limit of 0 is none; yet it would pass as the strictest. */
		int least = starts_with(key->name, "limits.") ? 1 : 0;

		if (value && !json_object_is_type(value, json_type_int))
			return wrong_type("a whole number or null", value, err);
		*number = value ? json_object_get_int64(value) : -1;
		if (value && (*number < least || *number > NUMBER_MAX))
			return err_set(err, "expected a number from %d to %d, or null", least,
				       NUMBER_MAX);
		return 0;
	}
	for (*number = 0; json_as_str(value) && key->choices[*number].name; ++*number)
		if (streq(key->choices[*number].name, json_as_str(value)))
			return 0;
	choices = key_choices_text(key);
	if (!json_as_str(value))
		return wrong_type(choices, value, err);
	return err_set(err, "expected %s, found \"%s\"", choices, json_as_str(value));
}

static int merge_scalar(const struct merge *merge, const struct key *key, struct json_object *value,
			struct err *err)
{
	int64_t number = 0;
	char *text = NULL;

	if (key->type == KEY_TEXT) {
		if (value && !json_object_is_type(value, json_type_string))
			return wrong_type("a string or null", value, err);
		if (value && !(text = read_string(merge, key, json_as_str(value), err)))
			return -1;
		if (text && key->flags & KEY_PATH)
			str_replace(&text, path_clean(text));
		str_replace(KEY_FIELD(char *, merge->policy, key), text);
	} else if (read_number(key, value, &number, err) < 0) {
		return -1;
	} else if (merge->layer == LAYER_PROJECT &&
		   !key_within(key, number, key_get(merge->policy, key))) {
		/* A file that is no looser than the default need not trouble a stricter user. */
		return key_within(key, number, key->initial) ? 0 : only_tightens(err);
	} else {
		key_put(merge->policy, key, number);
	}
	policy_set_source(merge->policy, key, merge->layer, merge->origin);
	return 0;
}

static int check_count(const struct merge *merge, size_t count, struct err *err)
{
	size_t most = merge->layer == LAYER_PROJECT ? PROJECT_CONFIG_LIST_MAX : CONFIG_LIST_MAX;

	return count > most ? err_set(err, "more than %zu entries", most) : 0;
}

/* A project narrows a list of the only things allowed to those that both name. */
static int keep_common(struct rules *list, const struct rules *before, struct err *err)
{
	for (size_t i = list->n; i-- > 0;)
		if (before->n && !rules_have(before, list->v[i].value))
			rules_remove(list, i);
	return list->n || !before->n ? 0 : only_tightens(err);
}

/* A denied path is denied in each form of its accents: a jail could create the one as written. */
static int add_entry(const struct merge *merge, const struct key *key, const char *entry,
		     struct err *err)
{
	auto_strv struct strv spellings = { 0 };

	if (key->flags & KEY_PATH && key->flags & KEY_DENIES && merge->layer != LAYER_FLAG)
		accents_spellings(&spellings, entry);
	else
		strv_push(&spellings, entry);
	strv_each(spelling, &spellings) {
		auto_free char *text = read_string(merge, key, *spelling, err);

		if (!text ||
		    (key->flags & KEY_PATH && key->flags & KEY_DENIES && spelling == spellings.v &&
		     mistyped_refuse_pattern(merge, *spelling, text, err) < 0))
			return -1;
		rules_add(KEY_FIELD(struct rules, merge->policy, key), text, merge->layer,
			  merge->origin);
	}
	return 0;
}

static int merge_list(const struct merge *merge, const struct key *key, struct json_object *array,
		      struct err *err)
{
	__attribute__((cleanup(rules_free))) struct rules before = { 0 };
	struct rules *list = KEY_FIELD(struct rules, merge->policy, key);
	bool narrows = merge->layer == LAYER_PROJECT && key->flags & KEY_ONLY;
	size_t count;

	if (!json_object_is_type(array, json_type_array)) {
		wrong_type("a list of strings", array, err);
		return err_remedy(err, "write it as [\"one\", \"two\"]");
	}
	count = json_object_array_length(array);
	if (check_count(merge, count, err) < 0)
		return -1;
	if (merge->layer == LAYER_ENFORCE) {
		if (!count && list == &merge->policy->backends)
			return err_set(err, "the list allows no backend");
		/* A group's ceiling replaces the general one. */
		if (!(key->flags & KEY_DENIES))
			rules_free(list);
		policy_set_source(merge->policy, key, merge->layer, merge->origin);
	} else if (narrows && count) {
		before = *list;
		*list = (struct rules){ 0 };
	}
	for (size_t i = 0; i < count; i++) {
		struct json_object *entry = json_object_array_get_idx(array, i);

		if (!json_as_str(entry))
			return wrong_type("a string in the list", entry, err);
		if (add_entry(merge, key, json_as_str(entry), err) < 0)
			return -1;
	}
	return narrows ? keep_common(list, &before, err) : 0;
}

static int merge_map(const struct merge *merge, const struct key *key, struct json_object *object,
		     struct err *err)
{
	if (!json_object_is_type(object, json_type_object))
		return wrong_type("an object", object, err);
	if (check_count(merge, (size_t)json_object_object_length(object), err) < 0)
		return -1;
	json_object_object_foreach(object, name, value) {
		auto_free char *checked = read_string(merge, key, name, err);
		auto_free char *entry = NULL;

		if (!checked)
			return -1;
		if (!json_as_str(value)) {
			wrong_type("a string", value, err);
			err_remedy(err, "put the value in quotes");
			return err_prefix(err, "%s", name);
		}
		entry = xasprintf("%s=%s", name, json_as_str(value));
		rules_add(KEY_FIELD(struct rules, merge->policy, key), entry, merge->layer,
			  merge->origin);
	}
	if (merge->layer == LAYER_ENFORCE)
		policy_set_source(merge->policy, key, merge->layer, merge->origin);
	return 0;
}

static int merge_credentials(const struct merge *merge, const struct key *key,
			     struct json_object *array, struct err *err)
{
	struct json_object *list = *KEY_FIELD(struct json_object *, merge->policy, key);

	if (!json_object_is_type(array, json_type_array))
		return wrong_type("a list of objects", array, err);
	if (json_object_array_length(list) + json_object_array_length(array) > CREDENTIALS_MAX)
		return err_set(err, "more than %d entries", CREDENTIALS_MAX);
	for (size_t i = 0; i < json_object_array_length(array); i++) {
		struct json_object *entry = json_object_array_get_idx(array, i);

		if (!json_object_is_type(entry, json_type_object))
			return wrong_type("an object in the list", entry, err);
		if (credential_check(entry, err) < 0)
			return err_prefix(err, "entry %zu", i + 1);
		json_object_array_add(list, json_object_get(entry));
	}
	policy_set_source(merge->policy, key, merge->layer, merge->origin);
	return 0;
}

static int merge_key(const struct merge *merge, const struct key *key, struct json_object *value,
		     struct err *err)
{
	if (key->flags & KEY_ENFORCE && merge->layer != LAYER_ENFORCE)
		return err_set(err,
			       "this key belongs in the \"enforce\" section of the site's file");
	if (merge->layer == LAYER_PROJECT && !(key->flags & KEY_PROJECT))
		return json_object_is_type(value, json_type_array) &&
				       !json_object_array_length(value) ?
			       0 :
			       only_tightens(err);
	if (key_is_scalar(key))
		return merge_scalar(merge, key, value, err);
	if (key->type == KEY_LIST)
		return merge_list(merge, key, value, err);
	if (key->type == KEY_MAP)
		return merge_map(merge, key, value, err);
	return merge_credentials(merge, key, value, err);
}

static int unknown_key(const struct merge *merge, const char *name, struct err *err)
{
	const char *section = merge->section ? merge->section : "";
	auto_free char *nearest = key_nearest(name, merge->layer == LAYER_ENFORCE, merge->others);

	err_set(err, "%s: unknown key \"%s%s\"", merge->origin, section, name);
	if (streq(name, "enforce"))
		return err_remedy(err, "only the top of the site's file can have that section");
	if (streq(name, "projects"))
		return err_remedy(
			err, "only the top of your own or the site's file can have that section");
	if (streq(name, nearest))
		return err_remedy(err,
				  "write each part of the name as an object within the one before");
	return err_remedy(err, "the nearest valid key is \"%s%s\"", section, nearest);
}

static int merge_section(const struct merge *merge, const char *prefix, struct json_object *object,
			 struct err *err)
{
	json_object_object_foreach(object, word, value) {
		auto_free char *name = xasprintf("%s%s", prefix, word);
		auto_free char *inner = xasprintf("%s.", name);
		const struct key *key = key_find(name);
		int result;

		if (!*prefix && merge->others && text_matches(word, merge->others))
			continue;
		if (strchr(word, '.'))
			return unknown_key(merge, name, err);
		if (key && !(key->flags & KEY_INTERNAL))
			result = merge_key(merge, key, value, err);
		else if (merge->layer == LAYER_PROFILE && streq(prefix, "agent."))
			continue;
		else if (!key_is_section(name))
			return unknown_key(merge, name, err);
		else if (!json_object_is_type(value, json_type_object))
			result = wrong_type("an object", value, err);
		else if (merge_section(merge, inner, value, err) < 0)
			return -1;
		else
			continue;
		if (result < 0)
			return err_prefix(err, "%s: %s%s", merge->origin,
					  merge->section ? merge->section : "", name);
	}
	return 0;
}

int merge_object(const struct merge *merge, struct json_object *object, struct err *err)
{
	const char *section = merge->section ? merge->section : ".";

	if (json_object_is_type(object, json_type_object))
		return merge_section(merge, "", object, err);
	wrong_type("an object", object, err);
	return err_prefix(err, "%s: %.*s", merge->origin, (int)strlen(section) - 1, section);
}

struct project_section {
	const char *name;
	struct json_object *object;
	size_t closeness; /* 0 if it does not apply; larger for a nearer directory */
	size_t position;
};

static int by_closeness(const void *left, const void *right)
{
	const struct project_section *a = left, *b = right;

	if (a->closeness != b->closeness)
		return a->closeness < b->closeness ? -1 : 1;
	return a->position < b->position ? -1 : 1;
}

static int match_project(const struct merge *merge, struct project_section *section,
			 struct err *err)
{
	auto_walk struct walk walk = { .distrust = merge->context };
	struct merge absolute = *merge;
	auto_free char *path = NULL;
	struct err ignored;

	absolute.base = NULL;
	path = expand_existing(&absolute, section->name, err);
	if (!path)
		return err_prefix(err, "%s: projects.%s", merge->origin, section->name);
	/* A planted link must not lend this project the section of another. */
	if (!merge->check_only && walk_path(&walk, path, &ignored) == 0 &&
	    path_within(merge->context->real_project, walk.real))
		section->closeness = strlen(walk.real);
	return 0;
}

static int merge_projects(const struct merge *merge, struct json_object *projects, struct err *err)
{
	auto_free struct project_section *sections = NULL;
	size_t count = 0;

	if (!json_object_is_type(projects, json_type_object)) {
		wrong_type("an object", projects, err);
		return err_prefix(err, "%s: projects", merge->origin);
	}
	json_object_object_foreach(projects, name, object) {
		struct project_section *section = ARRAY_PUSH(sections, count);

		*section = (struct project_section){ name, object, 0, count };
		if (match_project(merge, section, err) < 0)
			return -1;
	}
	if (count)
		qsort(sections, count, sizeof(*sections), by_closeness);
	for (size_t i = 0; i < count; i++) {
		auto_free char *prefix = xasprintf("projects.%s.", sections[i].name);
		auto_policy struct policy scratch = { 0 };
		struct merge inner = *merge;

		inner.section = prefix;
		inner.others = NULL;
		if (!sections[i].closeness) {
			policy_init(&scratch);
			inner.policy = &scratch;
			inner.check_only = true;
		}
		if (merge_object(&inner, sections[i].object, err) < 0)
			return -1;
	}
	return 0;
}

int merge_document(const struct merge *merge, struct json_object *document, struct err *err)
{
	static const char *const site[] = { "enforce", "projects", "version", NULL };
	bool has_projects = merge->layer == LAYER_SITE || merge->layer == LAYER_USER;
	struct merge top = *merge;
	struct json_object *member;

	if (json_object_object_get_ex(document, "version", NULL) &&
	    json_get_int(document, "version", 0) != CONFIG_VERSION) {
		err_set(err, "%s: version: this sjail reads version %d", merge->origin,
			CONFIG_VERSION);
		return err_remedy(err, "write \"version\": %d, or use a newer sjail",
				  CONFIG_VERSION);
	}
	top.section = NULL;
	top.others = merge->layer == LAYER_SITE ? site : has_projects ? site + 1 : site + 2;
	if (merge_object(&top, document, err) < 0)
		return -1;
	if (has_projects && json_object_object_get_ex(document, "projects", &member))
		return merge_projects(merge, member, err);
	return 0;
}
