/* The variables that an agent keeps in files of its own, API keys above all. */
#include <fcntl.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/profile.h"

#define BLANKS " \t"
#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define VARIABLES_MAX 1024

static void parse_line(char *line, struct strv *out)
{
	char *name = line + strspn(line, BLANKS), *value, *end;
	size_t length;

	if (starts_with(name, "export "))
		name += strlen("export") + strspn(name + strlen("export"), BLANKS);
	length = strspn(name, NAME_BYTES);
	value = name + length + strspn(name + length, BLANKS);
	if (!length || *value != '=')
		return;
	name[length] = '\0';
	value += 1 + strspn(value + 1, BLANKS);
	if (*value == '"' || *value == '\'') {
		end = strchr(value + 1, *value);
		value++;
	} else {
		end = strstr(value, " #") ?: value + strlen(value);
		while (end > value && strchr(BLANKS, end[-1]))
			end--;
	}
	if (!end)
		return;
	*end = '\0';
	env_set(out, name, value);
}

void profile_parse_dotenv(const char *text, struct strv *out)
{
	auto_strv struct strv lines = { 0 };

	strv_split(&lines, text, "\r\n");
	strv_each(line, &lines)
		if (out->n < VARIABLES_MAX)
			parse_line(*line, out);
}

static void take_field(struct json_object *entry, struct json_object *document, struct strv *out)
{
	const char *field = json_get_str(entry, "field"), *name = json_get_str(entry, "name");
	struct json_object *object = json_get(document, field, json_type_object);

	if (name && json_get_str(document, field))
		env_set(out, name, json_get_str(document, field));
	if (name || !object)
		return;
	json_object_object_foreach(object, key, value)
		if (value && key[0] && !key[strspn(key, NAME_BYTES)] && out->n < VARIABLES_MAX)
			env_set(out, key, json_object_get_string(value));
}

/* These steer the proxy, so a file that a jail could have written gives none. */
static void read_entry(const struct policy *policy, struct json_object *entry, const char *path,
		       struct strv *out)
{
	auto_json struct json_object *document = NULL;
	auto_buf struct buf text = { 0 };
	struct err ignored;
	auto_free char *real = policy_trusted_path(policy, path, &ignored);

	if (!real || file_read(AT_FDCWD, real, &text, PROFILE_FILE_BYTES_MAX) < 0)
		return;
	if (!json_get_str(entry, "field")) {
		profile_parse_dotenv(buf_str(&text), out);
		return;
	}
	document = document_parse(buf_str(&text), text.len, path, &ignored);
	take_field(entry, document, out);
}

void profile_variables(const struct policy *policy, char *const *env, struct strv *out,
		       struct strv *files)
{
	struct json_object *entry;

	strv_extend(out, env);
	for (size_t i = 0; (entry = profile_item(policy->agent.section, "variables", i)); i++) {
		auto_free char *path = profile_source(policy, json_get_str(entry, "path"));
		auto_strv struct strv found = { 0 };

		read_entry(policy, entry, path, &found);
		if (files && found.n)
			strv_push(files, path);
		strv_each(variable, &found) {
			auto_free char *name = env_name(*variable);
			const char *old = env_get(out->v, name);

			if (!old || !old[0] || json_get_bool(entry, "override"))
				env_put(out, *variable);
		}
	}
}
