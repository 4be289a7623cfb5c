#include "base/strv.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/mem.h"

void strv_free(struct strv *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->v[i]);
	free(list->v);
	*list = (struct strv){ 0 };
}

char *const *strv_array(const struct strv *list)
{
	static char *const empty[] = { NULL };

	return list->v ? list->v : empty;
}

void strv_take(struct strv *list, char *text)
{
	if (!list->v || list->n + 2 > list->cap) {
		list->cap = list->cap ? list->cap * 2 : 8;
		list->v = xreallocarray(list->v, list->cap, sizeof(*list->v));
	}
	list->v[list->n++] = text;
	list->v[list->n] = NULL;
}

void strv_push(struct strv *list, const char *text)
{
	strv_take(list, xstrdup(text));
}

void strv_pushf(struct strv *list, const char *format, ...)
{
	char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	strv_take(list, text);
}

void strv_extend(struct strv *list, char *const *array)
{
	for (; array && *array; array++)
		strv_push(list, *array);
}

void strv_split(struct strv *list, const char *text, const char *separators)
{
	while (text && *text) {
		size_t length = strcspn(text, separators);

		if (length)
			strv_take(list, xstrndup(text, length));
		text += length + (text[length] ? 1 : 0);
	}
}

void strv_split_nul(struct strv *list, const char *data, size_t len)
{
	for (size_t at = 0; at < len;) {
		size_t length = strnlen(data + at, len - at);

		strv_take(list, xstrndup(data + at, length));
		at += length + 1;
	}
}

void strv_remove(struct strv *list, size_t index)
{
	free(list->v[index]);
	memmove(list->v + index, list->v + index + 1, (list->n - index) * sizeof(*list->v));
	list->n--;
}

bool strv_has(const struct strv *list, const char *text)
{
	strv_each(item, list)
		if (strcmp(*item, text) == 0)
			return true;
	return false;
}

char *strv_join(const struct strv *list, const char *separator)
{
	struct buf out = { 0 };

	for (size_t i = 0; i < list->n; i++) {
		if (i)
			buf_add_str(&out, separator);
		buf_add_str(&out, list->v[i]);
	}
	return buf_take(&out);
}

static bool has_name(const char *entry, const char *name, size_t length)
{
	return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

const char *env_get(char *const *env, const char *name)
{
	size_t length = strlen(name);

	for (; env && *env; env++)
		if (has_name(*env, name, length))
			return *env + length + 1;
	return NULL;
}

/* Takes @entry. Replaces the first of that name in place, and removes any later one. */
static void store(struct strv *env, char *entry)
{
	size_t length = strcspn(entry, "=");
	bool stored = false;

	for (size_t i = 0; i < env->n; i++) {
		if (!has_name(env->v[i], entry, length))
			continue;
		if (stored)
			strv_remove(env, i--);
		else
			str_replace(&env->v[i], entry);
		stored = true;
	}
	if (!stored)
		strv_take(env, entry);
}

void env_set(struct strv *env, const char *name, const char *value)
{
	store(env, xasprintf("%s=%s", name, value));
}

void env_setf(struct strv *env, const char *name, const char *format, ...)
{
	auto_free char *value = NULL;
	va_list args;

	va_start(args, format);
	value = xvasprintf(format, args);
	va_end(args);
	env_set(env, name, value);
}

void env_put(struct strv *env, const char *entry)
{
	if (strchr(entry, '='))
		store(env, xstrdup(entry));
}

void env_unset(struct strv *env, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = env->n; i-- > 0;)
		if (has_name(env->v[i], name, length))
			strv_remove(env, i);
}

char *env_name(const char *entry)
{
	return xstrndup(entry, strcspn(entry, "="));
}
