/* The configuration of srun --multi-prog. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "base/mem.h"
#include "job/multiprog.h"

/* @words has "|" between them, and is NULL if @rank has no command. */
static void expect_command(const char *config, long rank, const char *words)
{
	auto_strv struct strv argv = { 0 };
	auto_free char *joined = NULL;

	assert_int_equal(multiprog_command(config, rank, &argv), words != NULL);
	joined = strv_join(&argv, "|");
	if (words)
		assert_string_equal(joined, words);
}

static long tasks_of(const char *config, long asked)
{
	struct err err;

	assert_int_equal(multiprog_check(config, "conf", &asked, &err), 0);
	return asked;
}

static void expect_fault(const char *config, long asked, const char *part)
{
	struct err err;

	assert_int_equal(multiprog_check(config, "conf", &asked, &err), -1);
	assert_true(err.verbatim);
	assert_non_null(strstr(err.cause, part));
}

static void each_rank_gets_its_line(void **state)
{
	static const char config[] = "# note\n\n 0\tfirst\n1,4-6 middle %t %o\n* rest %o";

	(void)state;
	expect_command(config, 0, "first");
	expect_command(config, 1, "middle|1|0");
	expect_command(config, 5, "middle|5|2");
	expect_command(config, 3, "rest|3");
	expect_command("0 a", 1, NULL);
	expect_command("0", 0, NULL);
	expect_command("", 0, NULL);
}

static void words_are_quoted_and_continued(void **state)
{
	(void)state;
	expect_command("0 a 'b c'd '' '%t' e\\ f", 0, "a|b cd||%t|e f");
	expect_command("0 a \\\nb\n1 c", 0, "a|b");
	expect_command("0 a \\\nb\n1 c", 1, "c");
	expect_command("0 a\\", 0, "a");
	expect_command("0 a %", 0, "a|%");
	expect_command("0 a 'open", 0, NULL);
}

static void the_ranks_give_the_count(void **state)
{
	(void)state;
	assert_int_equal(tasks_of("0 a\n1-3 b", 0), 4);
	assert_int_equal(tasks_of("0 a\n* b", 9), 9);
	assert_int_equal(tasks_of("* b", 0), 1);
}

static void faults_are_in_sruns_words(void **state)
{
	(void)state;
	expect_fault("0 a\n\n1", 0, "Line 3 of configuration file conf invalid");
	expect_fault("x a", 0, "Invalid task range specification (x)");
	expect_fault("0- a", 0, "Invalid task range specification (0-)");
	expect_fault("2-1 a", 0, "Invalid task range, 2-1");
	expect_fault("0-2 a", 2, "Invalid task id, 2 >= ntasks");
	expect_fault("0-1 a\n1 b", 0, "Duplicate record for task 1");
	expect_fault("* a\n0 b", 0, "asterisk must be last");
	expect_fault("0 a\n2 b", 0, "no record for task id 1");
	expect_fault("", 0, "no record for task id 0");
}

static void ranks_have_a_limit(void **state)
{
	(void)state;
	assert_int_equal(tasks_of("0-4194304 a", 0), 4194305);
	expect_fault("0-4194305 a", 0, "Invalid task range specification");
	expect_fault("0-4194304 a", INT32_MAX, "no record for task id 4194305");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_rank_gets_its_line),
		cmocka_unit_test(words_are_quoted_and_continued),
		cmocka_unit_test(the_ranks_give_the_count),
		cmocka_unit_test(faults_are_in_sruns_words),
		cmocka_unit_test(ranks_have_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
