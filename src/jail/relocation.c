#include "jail/relocation.h"

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"

enum side {
	SIDE_PLAN,
	SIDE_PLACE,
};

struct jail_paths {
	struct strv pairs;
	char *runtime;
};

static struct jail_paths paths_read(char *const *env)
{
	const char *runtime = env_get(env, RUNTIME_VARIABLE);
	struct jail_paths paths = { .runtime =
					    xstrdup(runtime && *runtime ? runtime : INSIDE_DIR) };

	strv_split(&paths.pairs, env_get(env, RELOCATION_VARIABLE), "\n");
	return paths;
}

static void paths_free(struct jail_paths *paths)
{
	strv_free(&paths->pairs);
	free(paths->runtime);
}
#define auto_paths __attribute__((cleanup(paths_free)))

void relocation_note(struct strv *env, const char *path, const char *place)
{
	const char *list = env_get(env->v, RELOCATION_VARIABLE);

	if (!strchr(path, '\n') && !strchr(place, '\n'))
		env_setf(env, RELOCATION_VARIABLE, "%s%s\n%s\n", list ? list : "", path, place);
}

/* Returns @path, which is as @side has it, as the other side has it. */
static char *cross(const struct jail_paths *paths, enum side side, const char *path)
{
	const char *match = "", *other = "";

	for (size_t i = 0; i + 1 < paths->pairs.n; i += 2) {
		const char *key = paths->pairs.v[i + side];

		if (strlen(key) > strlen(match) && starts_with(path, key) &&
		    (!path[strlen(key)] || path[strlen(key)] == '/')) {
			match = key;
			other = paths->pairs.v[i + !side];
		}
	}
	return xasprintf("%s%s", other, path + strlen(match));
}

/* sjail's own programs are also named in the midst of a value, such as an ssh command. */
static void carry(struct buf *out, const char *text, const struct jail_paths *from,
		  const struct jail_paths *to)
{
	auto_free char *planned = NULL;
	auto_free char *placed = NULL;
	const char *found = strstr(text, from->runtime);

	if (found) {
		for (; found; found = strstr(text, from->runtime)) {
			buf_add(out, text, (size_t)(found - text));
			buf_add_str(out, to->runtime);
			text = found + strlen(from->runtime);
		}
		buf_add_str(out, text);
		return;
	}
	planned = cross(from, SIDE_PLACE, text);
	placed = cross(to, SIDE_PLAN, planned);
	buf_add_str(out, placed);
}

void relocation_carry_path(char **path, char *const *from, char *const *to)
{
	auto_paths struct jail_paths before = paths_read(from);
	auto_paths struct jail_paths after = paths_read(to);
	auto_buf struct buf out = { 0 };

	carry(&out, *path, &before, &after);
	str_replace(path, buf_take(&out));
}

/* Each element of a list like PATH is looked at on its own. */
static void carry_entry(char **entry, const struct jail_paths *from, const struct jail_paths *to)
{
	auto_buf struct buf out = { 0 };
	const char *at = strchr(*entry, '=');

	if (!at || starts_with(*entry, "BASH_FUNC_") || starts_with(*entry, "SJAIL_PROJECT="))
		return;
	buf_add(&out, *entry, (size_t)(at - *entry));
	while (*at) {
		auto_free char *element = xstrndup(at + 1, strcspn(at + 1, ":"));

		buf_add_char(&out, *at);
		carry(&out, element, from, to);
		at += 1 + strlen(element);
	}
	str_replace(entry, buf_take(&out));
}

void relocation_carry_env(struct strv *env, char *const *to)
{
	static const char *const own[] = { RELOCATION_VARIABLE, RUNTIME_VARIABLE };
	auto_paths struct jail_paths before = paths_read(env->v);
	auto_paths struct jail_paths after = paths_read(to);

	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		env_unset(env, own[i]);
	if (before.pairs.n || after.pairs.n)
		strv_each(entry, env)
			carry_entry(entry, &before, &after);
	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		if (env_get(to, own[i]))
			env_set(env, own[i], env_get(to, own[i]));
}
