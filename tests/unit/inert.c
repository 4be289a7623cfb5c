/* The form in which a site's wrapper gets the jail's text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/wrapper/inert.h"

static void expect(const char *text, const char *encoded)
{
	auto_free char *word = inert_encode(text);

	assert_string_equal(word, encoded ? encoded : text);
	inert_decode(word);
	assert_string_equal(word, text);
}

static void what_wrappers_check_stays_readable(void **state)
{
	(void)state;
	expect("--account=lab_x-1", NULL);
	expect("--time=1-00:30:00", NULL);
	expect("--gres=gpu:a100:2,tmp=5G", NULL);
	expect("--array=1-100%10", NULL);
	expect(":", NULL);
}

static void no_part_of_a_value_can_become_a_word(void **state)
{
	(void)state;
	expect("--comment=a b", "--comment=a_x20_b");
	expect("--comment=--b,-c", "--comment=_x2d__x2d_b,_x2d_c");
	expect("--comment=%5s", "--comment=_x25_5s");
	expect("--comment=:", "--comment=_x3a_");
	expect("--comment=", "--comment=_x00_");
	expect("", "_x00_");
}

static void every_short_text_comes_back(void **state)
{
	static const char bytes[] = "_x20 -=%\xff";
	const size_t base = sizeof(bytes); /* with the NUL, for shorter texts */

	(void)state;
	for (size_t number = 0; number < base * base * base * base * base * base; number++) {
		char text[7] = { 0 };
		auto_free char *word = NULL;

		for (size_t i = 0, rest = number; i + 1 < sizeof(text); i++, rest /= base)
			text[i] = bytes[rest % base];
		word = inert_encode(text);
		assert_null(strpbrk(word, " \xff"));
		inert_decode(word);
		assert_string_equal(word, text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_wrappers_check_stays_readable),
		cmocka_unit_test(no_part_of_a_value_can_become_a_word),
		cmocka_unit_test(every_short_text_comes_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
