/* Config files as text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/keys.h"
#include "policy/merge.h"
#include "policy/reference.h"

static void assert_reads(const char *text, const char *expected)
{
	struct err err = { 0 };
	auto_json struct json_object *document = document_parse(text, strlen(text), "f", &err);

	assert_string_equal(err.cause, "");
	assert_string_equal(json_text(document), expected);
}

static void assert_fault(const char *text, const char *start)
{
	struct err err = { 0 };

	assert_null(document_parse(text, strlen(text), "f", &err));
	if (!starts_with(err.cause, start) || !err.remedy[0])
		fail_msg("expected <%s> and a remedy, got <%s>", start, err.cause);
}

static void ways_of_saving_a_file_read_alike(void **state)
{
	static const char *const texts[] = {
		"\xef\xbb\xbf{\"a\": [\"é b\"]}",
		"{\r\n// a note\r\n\"a\": [\"é b\"]\r\n}\r\n",
		"{\r// a note\r\"a\": [\"é b\"]\r}\r",
		"\n\t{ \"a\": [\"\\u00e9 b\",], }\n\n",
		"/* one **/ {\"a\": /* \"two\": é */ [\"é b\"]} // it's the end",
		"// r\xe9sum\xe9 in Latin-1\n{'a': ['é b']}",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		assert_reads(texts[i], "{\"a\":[\"é b\"]}");
}

static void a_string_is_not_a_comment(void **state)
{
	static const char text[] =
		"{\"a\":\"http://x/*y*/#\",\"b\":\"\\\"//\\\\\",\"c\":\"\\\\u0000\"}";

	(void)state;
	assert_reads(text, text);
}

static void a_fault_gives_its_line(void **state)
{
	(void)state;
	assert_fault("{\n\"a\": 1\n\"b\": 2\n}", "f: line 3: syntax error");
	assert_fault("{\r\n/*\r\n*/\r\n\"a\": [1 2]}", "f: line 4: syntax error");
	assert_fault("{\r\"a\": [1 2]}", "f: line 2: syntax error");
	assert_fault("{\n\"a\": \"b,\n\"c\": 1}", "f: line 2: a string is not closed");
	assert_fault("{\n\"a\": {\n", "f: line 2: the file ends too early");
	assert_fault("{}\n\n{}", "f: line 3: text follows");
	assert_fault("{\n/* open", "f: line 2: a comment is not closed");
	assert_fault("{\n# note\n}", "f: line 2: # does not start a comment");
	assert_fault("{\n“a”: 1}", "f: line 2: a curly quote");
	assert_fault("{\n\"a\": \"caf\xe9\"}", "f: line 2: the text is not UTF-8");
	assert_fault("{\n\"a\\u0000b\": 1}", "f: line 2: a string holds a NUL");
	assert_fault("[]", "f: line 1: expected a JSON object");
	assert_fault("// nothing\n", "f: line 1: the file holds no settings");
}

static void utf16_is_named(void **state)
{
	struct err err;

	(void)state;
	assert_null(document_parse("\xff\xfe{\0}\0", 6, "f", &err));
	assert_string_equal(err.remedy, "save the file as UTF-8");
}

static void a_repeated_key_is_refused(void **state)
{
	static const char distinct[] = "{\"a\":{\"a\":1},\"b\":[{\"a\":1},{\"a\":\"a\"}]}";

	(void)state;
	assert_fault("{\"a\": {\"b\": 1,\n\"b\": 2}}", "f: line 2: duplicate key \"a.b\"");
	assert_fault("{\"a\": 1, \"\\u0061\" /**/ : 2}", "f: line 1: duplicate key \"a\"");
	assert_fault("{\"a\": [{}], 'a': 2}", "f: line 1: duplicate key \"a\"");
	assert_reads(distinct, distinct);
}

static char *nested(int depth)
{
	struct buf text = { 0 };

	for (int i = 1; i < depth; i++)
		buf_add_str(&text, "{\"a\":");
	buf_add_char(&text, '{');
	for (int i = 0; i < depth; i++)
		buf_add_char(&text, '}');
	return buf_take(&text);
}

static void nesting_is_limited(void **state)
{
	auto_free char *most = nested(CONFIG_DEPTH_MAX), *more = nested(CONFIG_DEPTH_MAX + 1);
	auto_free char *far_more = nested(100000);

	(void)state;
	assert_reads(most, most);
	assert_fault(more, "f: line 1: objects and lists are nested more than 16 deep");
	assert_fault(far_more, "f: line 1: objects and lists are nested more than 16 deep");
}

/* The frozen form of what @text sets. */
#ifndef TOP_SRCDIR
#define TOP_SRCDIR "."
#endif

static void the_manual_lists_every_key(void **state)
{
	auto_buf struct buf page = { 0 }, keys = { 0 };

	(void)state;
	reference_markdown(&keys);
	assert_int_equal(
		file_read(AT_FDCWD, TOP_SRCDIR "/docs/configuration.md", &page, CONFIG_BYTES_MAX),
		0);
	if (!strstr(buf_str(&page), buf_str(&keys)))
		fail_msg("docs/configuration.md is out of date: run `make -C build update-docs`");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ways_of_saving_a_file_read_alike),
		cmocka_unit_test(a_string_is_not_a_comment),
		cmocka_unit_test(a_fault_gives_its_line),
		cmocka_unit_test(utf16_is_named),
		cmocka_unit_test(a_repeated_key_is_refused),
		cmocka_unit_test(nesting_is_limited),
		cmocka_unit_test(the_manual_lists_every_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
