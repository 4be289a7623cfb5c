/* A list of owned strings, also used as an environment. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

struct strv {
	char **v; /* NULL-terminated, or NULL while nothing was added */
	size_t n;
	size_t cap;
};

void strv_free(struct strv *list);
#define auto_strv __attribute__((cleanup(strv_free)))

/* Declares `char **item` and steps it through the list. */
#define strv_each(item, list) for (char **item = (list)->v; item && *item; item++)

/* The list as execve(2) wants it; never NULL. */
char *const *strv_array(const struct strv *list) __attribute__((returns_nonnull));

void strv_push(struct strv *list, const char *text);
/* As strv_push(), but the list takes @text itself. */
void strv_take(struct strv *list, char *text);
void strv_pushf(struct strv *list, const char *format, ...) PRINTF_LIKE(2);
/* Copies each string of the NULL-terminated @array, which may be NULL. */
void strv_extend(struct strv *list, char *const *array);
/* Appends the pieces of @text between any of @separators, leaving out empty ones. */
void strv_split(struct strv *list, const char *text, const char *separators);
/* Appends each NUL-terminated string in @data; an unterminated tail counts as one. */
void strv_split_nul(struct strv *list, const char *data, size_t len);
void strv_remove(struct strv *list, size_t index);
bool strv_has(const struct strv *list, const char *text);
char *strv_join(const struct strv *list, const char *separator) __attribute__((returns_nonnull));

/* The value of @name in an environment array (which may be NULL), or NULL. */
const char *env_get(char *const *env, const char *name);
void env_set(struct strv *env, const char *name, const char *value);
void env_setf(struct strv *env, const char *name, const char *format, ...) PRINTF_LIKE(3);
/* Sets from "NAME=value"; an entry with no "=" is ignored. */
void env_put(struct strv *env, const char *entry);
void env_unset(struct strv *env, const char *name);
/* A copy of the name in "NAME=value". */
char *env_name(const char *entry) __attribute__((returns_nonnull));
