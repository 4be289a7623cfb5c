/* File name patterns. The expected names are those that Slurm 22.05 makes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/strv.h"
#include "job/pattern.h"

#define STEP "SLURM_JOB_ID=42 SLURM_STEP_ID=3 SLURM_PROCID=7 SLURM_NODEID=1 SLURM_JOB_USER=alice"
#define ARRAY "SLURM_JOB_ID=42 SLURM_ARRAY_JOB_ID=40 SLURM_ARRAY_TASK_ID=2"

static void expect_of(int release, const char *variables, bool batch, const char *pattern,
		      const char *name)
{
	auto_strv struct strv env = { 0 };
	auto_free char *expanded = NULL;

	strv_split(&env, variables, " ");
	expanded = pattern_file_name(pattern, env.v, batch, release);
	assert_string_equal(expanded, name);
}

static void expect(const char *variables, bool batch, const char *pattern, const char *name)
{
	expect_of(2205, variables, batch, pattern, name);
}

/* These follow Slurm's source. */
static void later_releases_know_more_letters(void **state)
{
	const char *job = "SLURM_ARRAY_TASK_ID=27 SLURM_RESTART_COUNT=2 SLURM_JOB_SLUID=s8F";

	(void)state;
	expect_of(2405, job, true, "%b %r %S", "%b %r %S");
	expect_of(2411, job, true, "%b %3b %r %S", "7 007 %r %S");
	expect_of(2511, job, true, "%b %2r %S %12z", "7 02 s8F %12z");
	expect_of(2511, STEP " SLURM_RESTART_COUNT=2", false, "%a %b %r", "0 0 0");
	expect_of(2511, job, true, "a\\\\%b", "a%b");
}

static void each_letter_has_its_value(void **state)
{
	(void)state;
	expect(STEP, false, "%j %J %s %t %n %u", "42 42.3 3 7 1 alice");
	expect("SLURM_JOB_ID=42", true, "%j %J %s %t %n", "42 42 batch 0 0");
	expect(ARRAY, true, "%A_%a %j", "40_2 42");
	expect("SLURM_JOB_ID=42", true, "%A_%a", "42_4294967294");
}

static void the_host_has_no_domain(void **state)
{
	char host[256] = "";

	(void)state;
	assert_int_equal(gethostname(host, sizeof(host) - 1), 0);
	host[strcspn(host, ".")] = '\0';
	expect(STEP, false, "%N", host);
}

static void the_name_is_pasted_and_not_expanded_again(void **state)
{
	(void)state;
	expect("SLURM_JOB_NAME=../%j", true, "%x.out", "../%j.out");
	expect(STEP, true, "%x", "(null)");
}

static void only_numbers_are_padded_and_to_ten_places(void **state)
{
	(void)state;
	expect(STEP, false, "%4j %1j %3t %4J %9u", "0042 42 007 0042.3 alice");
	expect(STEP, true, "%11j %99999999999999999999999j %9s", "0000000042 0000000042 batch");
}

static void other_text_stays(void **state)
{
	(void)state;
	expect(STEP, true, "", "");
	expect(STEP, true, "%%j %%%j", "%j %42");
	expect(STEP, true, "%q %12z", "%q 2z");
	expect(STEP, true, "a%", "a%");
	expect(STEP, true, "a%12", "a2");
}

static void a_backslash_turns_expansion_off(void **state)
{
	(void)state;
	expect(STEP, true, "%j\\%t", "%j%t");
	expect(STEP, true, "a\\\\%j", "a\\%j");
	expect(STEP, true, "%j\\", "%j");
	expect(STEP, true, "\\", "");
}

static void a_variable_that_is_no_number_counts_as_unset(void **state)
{
	(void)state;
	expect("SLURM_JOB_ID=../x SLURM_PROCID=-1 SLURM_NODEID=99999999999", false, "%j%t%n",
	       "000");
}

static void uses_agrees_with_expansion(void **state)
{
	(void)state;
	assert_true(pattern_uses("a%t", "tn"));
	assert_true(pattern_uses("%j-%10n", "tn"));
	assert_true(pattern_uses("%%%t", "t"));
	assert_true(pattern_uses("%5%t", "t"));
	assert_false(pattern_uses("t%j", "t"));
	assert_false(pattern_uses("%%t", "t"));
	assert_false(pattern_uses("\\%t", "t"));
	assert_false(pattern_uses("%", "t"));
	assert_false(pattern_uses("%3", "t"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_letter_has_its_value),
		cmocka_unit_test(later_releases_know_more_letters),
		cmocka_unit_test(the_host_has_no_domain),
		cmocka_unit_test(the_name_is_pasted_and_not_expanded_again),
		cmocka_unit_test(only_numbers_are_padded_and_to_ten_places),
		cmocka_unit_test(other_text_stays),
		cmocka_unit_test(a_backslash_turns_expansion_off),
		cmocka_unit_test(a_variable_that_is_no_number_counts_as_unset),
		cmocka_unit_test(uses_agrees_with_expansion),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
