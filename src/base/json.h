/* Conveniences over json-c, for the formats that sjail itself writes. */
#pragma once

#include <json.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"
#include "base/strv.h"

static inline void json_release(struct json_object **object)
{
	json_object_put(*object);
}
#define auto_json __attribute__((cleanup(json_release)))

/* Parses one strict JSON object that fills @text. Returns NULL on any fault. */
struct json_object *json_parse(const char *text, size_t len, struct err *err);
/* One line of JSON, owned by @object. */
const char *json_text(struct json_object *object);

/*
 * Strings keep every byte, as paths and arguments need. A NULL value adds nothing. Use
 * json_add_text() for output that other programs read: it turns invalid UTF-8 into U+FFFD.
 */
void json_add_str(struct json_object *object, const char *key, const char *value);
void json_add_text(struct json_object *object, const char *key, const char *value);
void json_add_int(struct json_object *object, const char *key, int64_t value);
void json_add_bool(struct json_object *object, const char *key, bool value);
void json_add_strv(struct json_object *object, const char *key, const struct strv *list);
struct json_object *json_new_text(const char *value);

/* The member @key if it has @type, else NULL. @object may be NULL. */
struct json_object *json_get(struct json_object *object, const char *key, enum json_type type);
/* NULL if absent, of another type, or holding a NUL. */
const char *json_get_str(struct json_object *object, const char *key);
int64_t json_get_int(struct json_object *object, const char *key, int64_t absent);
bool json_get_bool(struct json_object *object, const char *key);
/* Appends the array @key to @list. Absent is empty; false if it holds anything but strings. */
bool json_get_strv(struct json_object *object, const char *key, struct strv *list);
/* @value as a C string, or NULL if it is no string or holds a NUL. */
const char *json_as_str(struct json_object *value);
