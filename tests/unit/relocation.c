#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "jail/relocation.h"

static struct strv make_jail(const char *tmp, const char *runtime)
{
	struct strv env = { 0 };

	relocation_note(&env, "/home/a", "/home/a/.state/home");
	relocation_note(&env, "/home/a/project", "/home/a/project");
	relocation_note(&env, "/tmp", tmp);
	env_set(&env, RUNTIME_VARIABLE, runtime);
	return env;
}

static void values_go_from_jail_to_jail_and_back(void **state)
{
	auto_strv struct strv first = make_jail("/tmp/one/1", "/tmp/one/run");
	auto_strv struct strv second = make_jail("/tmp/two/1", "/tmp/two/run");
	auto_strv struct strv env = { 0 };
	const char *list = "/run/sjail/bin::/home/a/bin:/home/a/project/bin:/home/ab:/tmp:";

	(void)state;
	env_set(&env, "LIST", list);
	env_set(&env, "COMMAND", "exec /run/sjail/libexec/ssh -v");
	relocation_carry_env(&env, first.v);
	relocation_carry_env(&env, second.v);
	assert_string_equal(env_get(env.v, "LIST"), "/tmp/two/run/bin::/home/a/.state/home/bin:"
						    "/home/a/project/bin:/home/ab:/tmp/two/1:");
	assert_string_equal(env_get(env.v, "COMMAND"), "exec /tmp/two/run/libexec/ssh -v");
	assert_string_equal(env_get(env.v, RUNTIME_VARIABLE), "/tmp/two/run");
	relocation_carry_env(&env, NULL);
	assert_string_equal(env_get(env.v, "LIST"), list);
	assert_int_equal(env.n, 2);
}

static void a_damaged_list_changes_nothing_else(void **state)
{
	auto_strv struct strv env = { 0 };

	(void)state;
	strv_extend(&env, (char *[]){ RELOCATION_VARIABLE "=\n\n/a\n/b\n/odd", RUNTIME_VARIABLE "=",
				      "A=/odd:/b", "EMPTY=", "no-value", NULL });
	relocation_carry_env(&env, NULL);
	assert_string_equal(env_get(env.v, "A"), "/odd:/a");
	assert_string_equal(env_get(env.v, "EMPTY"), "");
	assert_true(strv_has(&env, "no-value"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_go_from_jail_to_jail_and_back),
		cmocka_unit_test(a_damaged_list_changes_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
