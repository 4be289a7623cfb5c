#include "policy/profile.h"

#include <strings.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "policy/hostrule.h"
#include "policy/keys.h"

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define VALUE_MAX 63

static int check_place(const char *text, struct err *err)
{
	auto_free char *clean = NULL;

	if (starts_with(text, "~/") && text[2] && streq(clean = path_clean(text + 1), text + 1))
		return 0;
	err_set(err, "\"%s\" is not a place beneath the home", text);
	return err_remedy(err, "write it as ~/.agent/name, with no \"..\" and no final slash");
}

static const struct schema_row skip_rows[] = {
	{ "args", .count = SCHEMA_LIST },
	{ "unless", .count = SCHEMA_LIST },
	{ "env", .type = SCHEMA_MAP, .alphabet = NAME_BYTES },
	{ 0 },
};

static const struct schema_row settings_rows[] = {
	{ "path", .check = check_place, .required = true },
	{ "keep", .count = SCHEMA_LIST },
	{ "remove", .count = SCHEMA_LIST },
	{ 0 },
};

static const struct schema_row variables_rows[] = {
	{ "path", .check = check_place, .required = true },
	{ "field", .type = SCHEMA_TEXT },
	{ "name", .alphabet = NAME_BYTES },
	{ "override", .type = SCHEMA_FLAG },
	{ 0 },
};

/* The merge checks what is SCHEMA_ANY here. */
static const struct schema_row when_rows[] = {
	{ "set", .alphabet = NAME_BYTES, .required = true },
	{ "config", .type = SCHEMA_ANY, .required = true },
	{ 0 },
};

static const struct schema_row agent_rows[] = {
	{ "commands", .count = SCHEMA_LIST },
	{ "programs", .count = SCHEMA_LIST },
	{ "install", .check = check_place, .count = SCHEMA_LIST },
	{ "state", .check = check_place, .count = SCHEMA_LIST },
	{ "moved", .type = SCHEMA_MAP, .check = check_place },
	{ "show", .check = check_place, .count = SCHEMA_LIST },
	{ "settings", .type = SCHEMA_SECTION, .count = SCHEMA_LIST, .rows = settings_rows },
	{ "instructions", .check = check_place, .count = SCHEMA_LIST },
	{ "variables", .type = SCHEMA_SECTION, .count = SCHEMA_LIST, .rows = variables_rows },
	{ "background", .check = hostrule_check, .count = SCHEMA_LIST },
	{ "args", .count = SCHEMA_LIST },
	{ "subcommands", .count = SCHEMA_LIST },
	{ "no_prompts", .type = SCHEMA_SECTION, .rows = skip_rows },
	{ "skip_permissions", .type = SCHEMA_ANY },
	{ "when", .type = SCHEMA_SECTION, .count = SCHEMA_LIST, .rows = when_rows },
	{ 0 },
};

struct json_object *profile_item(struct json_object *object, const char *key, size_t index)
{
	struct json_object *array = json_get(object, key, json_type_array);

	return array ? json_object_array_get_idx(array, index) : NULL;
}

/* What the tables cannot say. */
static int check_entries(struct json_object *section, struct err *err)
{
	struct json_object *entry;

	for (size_t i = 0; (entry = profile_item(section, "settings", i)); i++) {
		const char *path = json_get_str(entry, "path");

		if (json_object_object_length(entry) > 1 && !ends_with(path, ".json") &&
		    !ends_with(path, ".jsonc"))
			return err_set(err, "settings: %s: keep and remove are for JSON files",
				       path);
	}
	for (size_t i = 0; (entry = profile_item(section, "variables", i)); i++)
		if (json_get_str(entry, "name") && !json_get_str(entry, "field"))
			return err_set(err, "variables: entry %zu: \"name\" needs \"field\"",
				       i + 1);
	return 0;
}

/* Leaves in "moved" the absolute paths of what the user has moved, for this jail and its jobs. */
static void settle_moves(const struct merge *merge, struct json_object *section)
{
	struct json_object *moves = json_get(section, "moved", json_type_object), *settled;
	struct merge absolute = *merge;
	struct err unset;

	if (!moves)
		return;
	absolute.base = NULL;
	settled = json_object_new_object();
	json_object_object_foreach(moves, path, template) {
		auto_free char *place = merge_expand_path(&absolute, json_as_str(template), &unset);
		auto_free char *clean = place ? path_clean(place) : NULL;

		json_add_str(settled, path, clean);
	}
	json_object_object_add(section, "moved", settled);
}

static char *moved_path(struct json_object *section, const char *path)
{
	struct json_object *moves = json_get(section, "moved", json_type_object);

	if (!moves)
		return NULL;
	json_object_object_foreach(moves, from, to)
		if (json_as_str(to) && path_within(path, from))
			return xasprintf("%s%s", json_as_str(to), path + strlen(from));
	return NULL;
}

char *profile_source(const struct policy *policy, const char *path)
{
	return moved_path(policy->agent.section, path) ?: profile_dest(policy, path);
}

char *profile_dest(const struct policy *policy, const char *path)
{
	auto_free char *relative = path_clean(path[0] == '~' && path[1] == '/' ? path + 1 : "/");

	return xasprintf("%s%s", policy->real_home, relative);
}

static void move_credentials(struct json_object *document, struct json_object *section)
{
	struct json_object *entry;

	for (size_t i = 0; (entry = profile_item(document, "credentials", i)); i++) {
		const char *file = json_get_str(entry, "file");
		auto_free char *moved = file ? moved_path(section, file) : NULL;

		json_add_str(entry, "file", moved);
	}
}

/* A value goes into a host's name, so it must not be able to add a label or a wildcard. */
static int add_value(struct buf *out, char *reference, char *const *env, struct err *err)
{
	char *fallback = strstr(reference, ":-");
	const char *value;

	if (fallback)
		*fallback = '\0';
	value = env_get(env, reference);
	if (!value || !value[0])
		value = fallback ? fallback + 2 : "";
	if (!value[0] || strlen(value) > VALUE_MAX || value[strspn(value, NAME_BYTES "-")]) {
		err_set(err, "$%s is not one word of letters, digits and dashes", reference);
		return err_remedy(err, "correct it in your environment or the agent's settings");
	}
	buf_add_str(out, value);
	return 0;
}

/* A copy of @config with each ${NAME} and ${NAME:-default} in its strings replaced. */
static struct json_object *expand(struct json_object *config, char *const *env, struct err *err)
{
	auto_buf struct buf out = { 0 };
	const char *text = json_text(config), *open, *close;

	while ((open = strstr(text, "${")) && *(close = open + strcspn(open, "}\"")) == '}') {
		auto_free char *reference = xstrndup(open + 2, (size_t)(close - open - 2));

		buf_add(&out, text, (size_t)(open - text));
		if (add_value(&out, reference, env, err) < 0)
			return NULL;
		text = close + 1;
	}
	buf_add_str(&out, text);
	return json_parse(out.data, out.len, err);
}

static bool is_on(const char *value)
{
	return value && value[0] && !streq(value, "0") && strcasecmp(value, "false") != 0;
}

static int apply_when(const struct merge *merge, struct json_object *entry, char *const *env,
		      const struct strv *files, struct err *err)
{
	struct json_object *template = json_get(entry, "config", json_type_object);
	auto_json struct json_object *config = NULL;

	if (!template || json_object_object_get_ex(template, "agent", NULL))
		return err_set(err, "%s: agent: when: config must be an object without \"agent\"",
			       merge->origin);
	if (!merge->check_only && !is_on(env_get(env, json_get_str(entry, "set"))))
		return 0;
	/* Later layers say what else a jail can write, so policy_seal() judges these again. */
	strv_extend(&merge->policy->files_read, files->v);
	config = expand(template, env, err);
	if (!config)
		return err_prefix(err, "%s: agent: when", merge->origin);
	return merge_object(merge, config, err);
}

int profile_apply(const struct merge *merge, struct json_object *document, struct err *err)
{
	struct json_object *section = json_get(document, "agent", json_type_object), *entry;
	auto_strv struct strv env = { 0 }, files = { 0 };

	if (section &&
	    (schema_check(agent_rows, section, err) < 0 || check_entries(section, err) < 0))
		return err_prefix(err, "%s: agent", merge->origin);
	settle_moves(merge, section);
	move_credentials(document, section);
	if (merge_document(merge, document, err) < 0)
		return -1;
	if (!profile_item(section, "when", 0))
		return 0;
	profile_variables(merge->policy, merge->env, &env, &files);
	for (size_t i = 0; (entry = profile_item(section, "when", i)); i++)
		if (apply_when(merge, entry, env.v, &files, err) < 0)
			return -1;
	json_object_object_del(section, "when");
	return 0;
}
