/* Slurm's configuration syntax, as far as sjail reads it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "plan/builtin_paths.h"
#include "plan/slurm_conf.h"

static char directory[] = "/tmp/sjail-unit-XXXXXX";

static void put(const char *name, const char *text)
{
	auto_free char *path = path_join(directory, name);

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), 0600), 0);
}

static void assert_sockets(const char *text, const char *expected)
{
	auto_free char *path = path_join(directory, "slurm.conf"), *found = NULL;
	auto_slurm_file struct slurm_file file = { 0 };
	auto_strv struct strv values = { 0 };
	auto_strv struct strv sockets = { 0 };
	struct err err;

	put("slurm.conf", text);
	assert_int_equal(slurm_file_read(&file, path, &err), 0);
	slurm_file_values(&file, "authinfo", &values);
	strv_each(value, &values)
		slurm_auth_socket(*value, &sockets);
	found = strv_join(&sockets, "|");
	assert_string_equal(found, expected);
}

static void each_form_of_auth_info_is_read(void **state)
{
	static const char *const cases[][2] = {
		{ "AuthInfo=/a/s", "/a/s" },
		{ "authinfo = ttl=60,Socket=/a/s,cred_expire=9\r\n", "/a/s" },
		{ "AuthType=auth/munge AuthInfo=\"socket=/a b/s\" X=1\n", "/a b/s" },
		{ "AuthInfo=ttl=60,\\  \nsocket=/a/s\n", "/a/s" },
		{ "AuthInfo=ttl=60,\\ # why\nsocket=/a/s\n", "/a/s" },
		{ "AuthInfo=/a/\\#s# comment\n#AuthInfo=/b\n", "/a/#s" },
		{ "AuthInfo=/a\nAuthInfo=/b\\", "/a|/b" },
		{ "AuthInfo=ttl=60\nAuthInfo=\n=\n\"\nAuthInfo=\"\nInclude", NULL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_sockets(cases[i][0], cases[i][1] ? cases[i][1] : "");
}

static void includes_are_followed_once(void **state)
{
	(void)state;
	put("big.conf", "AuthInfo=/a\nINCLUDE inner.conf # why\n");
	put("inner.conf", "AuthInfo=/b\ninclude big.conf\n");
	assert_sockets("ClusterName=Big\nInclude absent\nInclude %c.conf\n", "/a|/b");
}

static void a_file_that_cannot_be_read_is_an_error(void **state)
{
	auto_free char *path = path_join(directory, "fifo");
	auto_slurm_file struct slurm_file file = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(mkfifo(path, 0600), 0);
	assert_int_equal(slurm_file_read(&file, path, &err), -1);
}

static void constants_are_found_in_programs_only(void **state)
{
	static const char constant[] = "/built/in/example.socket";
	auto_free char *path = path_join(directory, "text");
	auto_strv struct strv paths = { 0 };

	(void)state;
	put("text", constant);
	builtin_paths(path, "example.socket", &paths);
	assert_int_equal(paths.n, 0);
	builtin_paths("/proc/self/exe", "example.socket", &paths);
	assert_true(strv_has(&paths, constant));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_auth_info_is_read),
		cmocka_unit_test(includes_are_followed_once),
		cmocka_unit_test(a_file_that_cannot_be_read_is_an_error),
		cmocka_unit_test(constants_are_found_in_programs_only),
	};
	int failed = mkdtemp(directory) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;

	file_remove_tree(AT_FDCWD, directory);
	return failed;
}
