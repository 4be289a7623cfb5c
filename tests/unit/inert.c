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
	expect("--partition=cpu_x86_64", NULL);
	expect(":", NULL);
}

static void no_part_of_a_value_can_become_a_word(void **state)
{
	(void)state;
	expect("--comment=a b", "--comment=a_sjx20_b");
	expect("--comment=--b,-c", "--comment=_sjx2d__sjx2d_b,_sjx2d_c");
	expect("--comment=%5s", "--comment=_sjx25_5s");
	expect("--comment=:", "--comment=_sjx3a_");
	expect("--comment=", "--comment=_sjx00_");
	expect("", "_sjx00_");
}

static void every_short_text_comes_back(void **state)
{
	static const char *const parts[] = { "", "_", "sjx", "2", "0", " ", "-", "=", "%", "\xff" };
	const size_t base = ARRAY_LEN(parts);

	(void)state;
	for (size_t number = 0; number < base * base * base * base * base * base; number++) {
		auto_buf struct buf joined = { 0 };
		auto_free char *protected = NULL;
		auto_free char *word = NULL;
		const char *text;

		for (size_t rest = number; rest; rest /= base)
			buf_add_str(&joined, parts[rest % base]);
		text = buf_str(&joined);
		protected = inert_protect(text);
		inert_decode(protected);
		assert_string_equal(protected, text);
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
