#include "base/json.h"

#include <ctype.h>
#include <limits.h>

#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"

static struct json_object *parse(const char *text, size_t len, int flags, struct err *err)
{
	struct json_tokener *tokener = json_tokener_new();
	struct json_object *object;
	enum json_tokener_error fault;
	size_t end;

	if (!tokener)
		abort();
	json_tokener_set_flags(tokener, flags);
	object = json_tokener_parse_ex(tokener, text, (int)len);
	fault = json_tokener_get_error(tokener);
	end = (size_t)tokener->char_offset;
	json_tokener_free(tokener);
	while (end < len && strchr(" \t\r\n", text[end]))
		end++;
	if (json_object_is_type(object, json_type_object) && end == len)
		return object;
	json_object_put(object);
	if (fault == json_tokener_success)
		err_set(err, "not one JSON object");
	else if (fault == json_tokener_continue)
		err_set(err, "the JSON text is cut short");
	else
		err_set(err, "invalid JSON: %s", json_tokener_error_desc(fault));
	return NULL;
}

/*
 * When strict, json-c 0.18 takes every byte beyond ASCII for a control character. So a copy without
 * such bytes is checked, and then the text itself is read.
 */
struct json_object *json_parse(const char *text, size_t len, struct err *err)
{
	auto_free char *plain = NULL;
	struct json_object *checked;

	if (len == 0 || len > INT_MAX || memchr(text, '\0', len)) {
		err_set(err, "not JSON text");
		return NULL;
	}
	for (size_t i = 0; i < len; i++) {
		if (isascii(text[i]))
			continue;
		if (!plain)
			plain = xstrndup(text, len);
		plain[i] = '?';
	}
	checked = parse(plain ? plain : text, len, JSON_TOKENER_STRICT, err);
	if (!plain || !checked)
		return checked;
	json_object_put(checked);
	return parse(text, len, 0, err);
}

const char *json_text(struct json_object *object)
{
	const char *text = json_object_to_json_string_ext(
		object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);

	if (!text)
		abort();
	return text;
}

struct json_object *json_new_text(const char *value)
{
	auto_buf struct buf valid = { 0 };

	for (size_t left = strlen(value); left;) {
		size_t length = text_utf8_length(value, left);

		if (length)
			buf_add(&valid, value, length);
		else
			buf_add_str(&valid, "\xef\xbf\xbd");
		value += length ? length : 1;
		left -= length ? length : 1;
	}
	return json_object_new_string(buf_str(&valid));
}

void json_add_str(struct json_object *object, const char *key, const char *value)
{
	if (value)
		json_object_object_add(object, key, json_object_new_string(value));
}

void json_add_text(struct json_object *object, const char *key, const char *value)
{
	if (value)
		json_object_object_add(object, key, json_new_text(value));
}

void json_add_int(struct json_object *object, const char *key, int64_t value)
{
	json_object_object_add(object, key, json_object_new_int64(value));
}

void json_add_bool(struct json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, json_object_new_boolean(value));
}

void json_add_strv(struct json_object *object, const char *key, const struct strv *list)
{
	struct json_object *array = json_object_new_array();

	strv_each(item, list)
		json_object_array_add(array, json_object_new_string(*item));
	json_object_object_add(object, key, array);
}

struct json_object *json_get(struct json_object *object, const char *key, enum json_type type)
{
	struct json_object *member = NULL;

	if (!json_object_object_get_ex(object, key, &member))
		return NULL;
	return json_object_is_type(member, type) ? member : NULL;
}

const char *json_as_str(struct json_object *value)
{
	const char *text;

	if (!json_object_is_type(value, json_type_string))
		return NULL;
	text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

const char *json_get_str(struct json_object *object, const char *key)
{
	return json_as_str(json_get(object, key, json_type_string));
}

int64_t json_get_int(struct json_object *object, const char *key, int64_t absent)
{
	struct json_object *member = json_get(object, key, json_type_int);

	return member ? json_object_get_int64(member) : absent;
}

bool json_get_bool(struct json_object *object, const char *key)
{
	return json_object_get_boolean(json_get(object, key, json_type_boolean));
}

bool json_get_strv(struct json_object *object, const char *key, struct strv *list)
{
	struct json_object *array = json_get(object, key, json_type_array);

	if (!array)
		return !json_object_object_get_ex(object, key, NULL);
	for (size_t i = 0; i < json_object_array_length(array); i++) {
		const char *text = json_as_str(json_object_array_get_idx(array, i));

		if (!text)
			return false;
		strv_push(list, text);
	}
	return true;
}
