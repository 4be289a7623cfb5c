#include "policy/profile.h"

#include <strings.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys.h"

#define ENTRIES_MAX 64
#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define VALUE_MAX 63

enum shape {
	SHAPE_TEXT,
	SHAPE_PATH,
	SHAPE_NAME, /* of a variable */
	SHAPE_FLAG,
	SHAPE_SECTION,
	SHAPE_MAP,
	SHAPE_CONFIG, /* the merge checks it */
};

struct row {
	const char *name;
	enum shape shape;
	bool list, required;
	const struct row *rows; /* of a section */
	enum shape keys;	/* of a map, whose values are text */
};

static const struct row skip_rows[] = {
	{ "args", SHAPE_TEXT, .list = true },
	{ "unless", SHAPE_TEXT, .list = true },
	{ "env", SHAPE_MAP, .keys = SHAPE_NAME },
	{ 0 },
};

static const struct row settings_rows[] = {
	{ "path", SHAPE_PATH, .required = true },
	{ "keep", SHAPE_TEXT, .list = true },
	{ "remove", SHAPE_TEXT, .list = true },
	{ 0 },
};

static const struct row variables_rows[] = {
	{ "path", SHAPE_PATH, .required = true },
	{ "field", .shape = SHAPE_TEXT },
	{ "name", .shape = SHAPE_NAME },
	{ "override", .shape = SHAPE_FLAG },
	{ 0 },
};

static const struct row when_rows[] = {
	{ "set", SHAPE_NAME, .required = true },
	{ "config", SHAPE_CONFIG, .required = true },
	{ 0 },
};

static const struct row agent_rows[] = {
	{ "commands", SHAPE_TEXT, .list = true },
	{ "programs", SHAPE_TEXT, .list = true },
	{ "install", SHAPE_PATH, .list = true },
	{ "state", SHAPE_PATH, .list = true },
	{ "moved", SHAPE_MAP, .keys = SHAPE_PATH },
	{ "show", SHAPE_PATH, .list = true },
	{ "settings", SHAPE_SECTION, .list = true, .rows = settings_rows },
	{ "instructions", SHAPE_PATH, .list = true },
	{ "variables", SHAPE_SECTION, .list = true, .rows = variables_rows },
	{ "args", SHAPE_TEXT, .list = true },
	{ "subcommands", SHAPE_TEXT, .list = true },
	{ "no_prompts", SHAPE_SECTION, .rows = skip_rows },
	{ "skip_permissions", .shape = SHAPE_CONFIG },
	{ "when", SHAPE_SECTION, .list = true, .rows = when_rows },
	{ 0 },
};

struct json_object *profile_item(struct json_object *object, const char *key, size_t index)
{
	struct json_object *array = json_get(object, key, json_type_array);

	return array ? json_object_array_get_idx(array, index) : NULL;
}

static int check_text(enum shape shape, const char *text, struct err *err)
{
	auto_free char *clean = NULL;

	if (!text || !text[0] || text_has_control(text))
		return err_set(err, "must be a string that is not empty, on one line");
	if (shape == SHAPE_NAME && text[strspn(text, NAME_BYTES)])
		return err_set(err, "\"%s\" is not the name of a variable", text);
	if (shape != SHAPE_PATH)
		return 0;
	if (starts_with(text, "~/") && text[2] && streq(clean = path_clean(text + 1), text + 1))
		return 0;
	err_set(err, "\"%s\" is not a place beneath the home", text);
	return err_remedy(err, "write it as ~/.agent/name, with no \"..\" and no final slash");
}

static int check_map(const struct row *row, struct json_object *object, struct err *err)
{
	if (!json_object_is_type(object, json_type_object))
		return err_set(err, "must be an object");
	json_object_object_foreach(object, name, value) {
		if (check_text(row->keys, name, err) < 0)
			return -1;
		if (check_text(SHAPE_TEXT, json_as_str(value), err) < 0)
			return err_prefix(err, "%s", name);
	}
	return 0;
}

static int check_section(const struct row *rows, struct json_object *object, struct err *err);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tables above */
static int check_one(const struct row *row, struct json_object *value, struct err *err)
{
	if (row->shape == SHAPE_SECTION)
		return check_section(row->rows, value, err);
	if (row->shape == SHAPE_MAP)
		return check_map(row, value, err);
	if (row->shape == SHAPE_FLAG && !json_object_is_type(value, json_type_boolean))
		return err_set(err, "must be true or false");
	if (row->shape == SHAPE_FLAG || row->shape == SHAPE_CONFIG)
		return 0;
	return check_text(row->shape, json_as_str(value), err);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tables above */
static int check_value(const struct row *row, struct json_object *value, struct err *err)
{
	if (!row->list)
		return check_one(row, value, err);
	if (!json_object_is_type(value, json_type_array) ||
	    json_object_array_length(value) > ENTRIES_MAX)
		return err_set(err, "must be a list of at most %d entries", ENTRIES_MAX);
	for (size_t i = 0; i < json_object_array_length(value); i++)
		if (check_one(row, json_object_array_get_idx(value, i), err) < 0)
			return err_prefix(err, "entry %zu", i + 1);
	return 0;
}

static int unknown_key(const struct row *rows, const char *name, struct err *err)
{
	auto_buf struct buf known = { 0 };

	for (const struct row *row = rows; row->name; row++)
		buf_addf(&known, "%s%s", row == rows ? "" : ", ", row->name);
	err_set(err, "unknown key \"%s\"", name);
	return err_remedy(err, "use one of: %s", buf_str(&known));
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tables above */
static int check_section(const struct row *rows, struct json_object *object, struct err *err)
{
	if (!json_object_is_type(object, json_type_object))
		return err_set(err, "must be an object");
	json_object_object_foreach(object, name, value) {
		const struct row *row = rows;

		while (row->name && !streq(row->name, name))
			row++;
		if (!row->name)
			return unknown_key(rows, name, err);
		if (check_value(row, value, err) < 0)
			return err_prefix(err, "%s", name);
	}
	for (const struct row *row = rows; row->name; row++)
		if (row->required && !json_object_object_get_ex(object, row->name, NULL))
			return err_set(err, "the key \"%s\" is missing", row->name);
	return 0;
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
	    (check_section(agent_rows, section, err) < 0 || check_entries(section, err) < 0))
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
