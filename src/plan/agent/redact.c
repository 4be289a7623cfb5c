#include "plan/agent/redact.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/secrets.h"

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_BYTES UPPER "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define BLANKS " \t"
#define NAME_BYTES_MAX 256
#define SECRET_BYTES_MIN 8 /* within a longer text */

/* Reads apiKey and x-api-key as API_KEY would be read. */
static bool is_secret_name(const char *name, size_t length)
{
	auto_buf struct buf upper = { 0 };

	for (size_t i = 0; i < length && i < NAME_BYTES_MAX; i++) {
		unsigned char byte = (unsigned char)name[i];

		if (i && isupper(byte) && islower((unsigned char)name[i - 1]))
			buf_add_char(&upper, '_');
		buf_add_char(&upper, (char)(byte == '-' ? '_' : toupper(byte)));
	}
	return secret_name(buf_str(&upper));
}

/* LAB_TOKEN, $NAME, ${NAME} or {env:NAME}, perhaps after a scheme. */
static bool is_reference(const char *value)
{
	static const char *const forms[][2] = { { "${", "}" }, { "{env:", "}" }, { "$", "" } };

	if (starts_with(value, "Bearer "))
		value += strlen("Bearer ");
	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		if (starts_with(value, forms[i][0])) {
			value += strlen(forms[i][0]);
			return streq(value + strspn(value, UPPER "0123456789_"), forms[i][1]);
		}
	}
	return strchr(value, '_') && !value[strspn(value, UPPER "_")];
}

static bool is_secret_option(const char *word)
{
	return word && word[0] == '-' && !word[strspn(word, NAME_BYTES)] &&
	       is_secret_name(word, strlen(word));
}

/* Prose has words after "key:"; a secret has a digit in it too. */
static bool starts_like_secret(const char *value)
{
	size_t length;

	value += strspn(value, BLANKS "\"'\\`");
	if (starts_with(value, "Bearer ") || starts_with(value, "Basic "))
		value = strchr(value, ' ') + 1;
	length = strspn(value, NAME_BYTES "+/.");
	if (length < SECRET_BYTES_MIN || value[0] == '/' || value[0] == '-')
		return false;
	return strcspn(value, "0123456789") < length;
}

/* As in a command or a URL: NAME=value, NAME: value or --name value. */
static bool holds_secret(const char *text)
{
	for (const char *at = text; *at;) {
		size_t length = strspn(at, NAME_BYTES);
		const char *after = at + length + (length ? strspn(at + length, "\"'\\") : 0);

		if (length && (*after == '=' || *after == ':' || (*after == ' ' && *at == '-')) &&
		    is_secret_name(at, length) && starts_like_secret(after + 1))
			return true;
		at += length ? length : 1;
	}
	return secret_value(text);
}

/* Is @value a secret by the @name of its setting, or by the word before it in a list? */
static bool is_named_secret(const char *name, const char *before, const char *value)
{
	return value[0] && !is_reference(value) &&
	       (is_secret_name(name, strlen(name)) || is_secret_option(before));
}

static void redact_value(struct json_object *value, const char *name);

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth */
static void redact_array(struct json_object *array, const char *name)
{
	/* Backwards, so that each word is judged before the one in front of it can change. */
	for (size_t i = json_object_array_length(array); i-- > 0;) {
		struct json_object *item = json_object_array_get_idx(array, i);
		const char *before =
			i ? json_as_str(json_object_array_get_idx(array, i - 1)) : NULL;

		if (json_as_str(item) && is_named_secret(name, before, json_as_str(item)))
			json_object_set_string(item, REDACTED);
		else
			redact_value(item, name);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth */
static void redact_object(struct json_object *object)
{
	auto_strv struct strv doomed = { 0 };

	json_object_object_foreach(object, name, value) {
		if (secret_value(name) ||
		    (json_as_str(value) && is_named_secret(name, NULL, json_as_str(value))))
			strv_push(&doomed, name);
		else
			redact_value(value, name);
	}
	strv_each(key, &doomed)
		json_object_object_del(object, *key);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth */
static void redact_value(struct json_object *value, const char *name)
{
	if (json_object_is_type(value, json_type_object))
		redact_object(value);
	else if (json_object_is_type(value, json_type_array))
		redact_array(value, name);
	else if (json_object_is_type(value, json_type_string) &&
		 (!json_as_str(value) || holds_secret(json_as_str(value))))
		json_object_set_string(value, REDACTED);
}

void redact_json(struct json_object *value)
{
	redact_value(value, "");
}

/* The end of the TOML string that opens at @at, or NULL. *@content is what is between the quotes.
 */
static const char *toml_string(const char *at, char **content)
{
	const char triple[] = { *at, *at, *at, '\0' };
	const char *quote = starts_with(at, triple) ? triple : triple + 2;
	const char *start = at + strlen(quote), *end = start;

	while (!starts_with(end, quote)) {
		if (!*end || (*end == '\n' && quote != triple))
			return NULL;
		end += *at == '"' && *end == '\\' && end[1] ? 2 : 1;
	}
	/* Up to two quotes before the closing three belong to the text. */
	for (int i = 0; quote == triple && i < 2 && end[3] == *at; i++)
		end++;
	*content = xstrndup(start, (size_t)(end - start));
	return end + strlen(quote);
}

bool redact_toml(struct buf *out, const char *text)
{
	auto_free char *name = xstrdup(""), *before = NULL;
	int depth = 0; /* of lists, which carry a setting past the end of its line */

	for (const char *at = text, *end; *at; at = end) {
		auto_free char *word = NULL;
		bool quoted = *at == '"' || *at == '\'';

		if (*at == '#') {
			end = at + strcspn(at, "\r\n");
			continue;
		}
		end = quoted ? toml_string(at, &word) : at + (strspn(at, NAME_BYTES) ?: 1);
		if (!end)
			return false;
		if (strchr(BLANKS, *at)) {
			end = at + strspn(at, BLANKS);
		} else if (end[strspn(end, BLANKS)] == '=') {
			str_replace(&name, xstrndup(at, (size_t)(end - at)));
			str_replace(&before, NULL);
		} else if (*at == '[' || *at == ']') {
			depth += *at == '[' ? 1 : -1;
		} else if (*at == '\n' && depth <= 0) {
			name[0] = '\0';
		} else if (quoted) {
			bool secret = is_named_secret(name, before, word) || holds_secret(word);

			str_replace(&before, take_ptr(&word));
			if (secret) {
				buf_add_str(out, "\"" REDACTED "\"");
				continue;
			}
		}
		buf_add(out, at, (size_t)(end - at));
	}
	return true;
}

/* Steps through a private key's lines. Returns whether @line is one of them. */
static bool in_private_key(const char *line, bool *within)
{
	bool was = *within || (strstr(line, "-----BEGIN") && strstr(line, "PRIVATE KEY"));

	*within = was && !strstr(line, "-----END");
	return was;
}

static bool sets_secret(const char *line)
{
	const char *name = line + strspn(line, BLANKS "-#\"'"), *after;
	size_t length;

	if (starts_with(name, "export "))
		name += strlen("export ");
	length = strspn(name, NAME_BYTES);
	after = name + length + strspn(name + length, BLANKS "\"'");
	return (*after == '=' || *after == ':') && is_secret_name(name, length);
}

static size_t count_quotes(const char *line)
{
	size_t count = 0;

	for (; *line; line++)
		count += *line == '"';
	return count;
}

void redact_lines(struct buf *out, const char *text)
{
	auto_free char *copy = xstrdup(text);
	bool key = false, dropping = false, quoted = false, listed = false;
	size_t depth = 0;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
		size_t indent = strspn(line, BLANKS);
		bool item = line[indent] == '-', blank = !line[strspn(line, BLANKS "\r")];

		/* YAML lets a list stand at the depth of its key. */
		if (!dropping || !(quoted || blank || indent > depth || line[indent] == '#' ||
				   (item && !listed && indent == depth))) {
			dropping = sets_secret(line) || holds_secret(line);
			depth = indent;
			listed = item || line[indent] == '#';
		}
		if (dropping && line[indent] != '#')
			quoted ^= count_quotes(line) & 1;
		if (!in_private_key(line, &key) && !dropping)
			buf_addf(out, "%s\n", line);
	}
}

void redact_prose(struct buf *out, const char *text)
{
	auto_free char *copy = xstrdup(text);
	bool key = false;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);)
		buf_addf(out, "%s\n",
			 in_private_key(line, &key) || holds_secret(line) ? "(" REDACTED ")" :
									    line);
}
