#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/mount_table.h"
#include "jail/backend/nfs_race.h"

static void a_table_gives_the_topmost_mount(void **state)
{
	static const char text[] =
		"7 1 0:4 / /a\\040b rw shared:1 master:2 - autofs auto.x rw,direct\n"
		"9 7 0:5 /in /a\\040b ro - nfs host:/x rw\n"
		"10 cut short\\\n";
	auto_fd int fd = fd_from_memory("table", text, sizeof(text) - 1);
	auto_mount_table struct mount_table table = { 0 };

	(void)state;
	assert_int_equal(mount_table_read(&table, fd), 0);
	assert_int_equal(mount_table_read(&table, fd), 0);
	assert_string_equal(table.rows[0].source, "auto.x");
	assert_string_equal(table.rows[0].options, "rw,direct");
	assert_int_equal(mount_table_at(&table, "/a b")->id, 9);
	assert_string_equal(mount_table_at(&table, "/a b")->type, "nfs");
	assert_null(mount_table_at(&table, "/a"));
}

static void only_known_kernels_keep_mounts_on_nfs(void **state)
{
	(void)state;
	assert_true(nfs_race_in_kernel("4.18.0-553.el8_10.x86_64", "#1 SMP"));
	assert_true(nfs_race_in_kernel("5.10.0-32-amd64", "#1 SMP Debian 5.10.223-1 (2024-08-10)"));
	assert_true(nfs_race_in_kernel("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1"));
	assert_true(nfs_race_in_kernel("6.8.0-31-generic", "#31-Ubuntu SMP"));
	assert_true(nfs_race_in_kernel("", ""));
	assert_false(nfs_race_in_kernel("6.1.0-40-amd64", "#1 SMP Debian 6.1.153-1"));
	assert_false(nfs_race_in_kernel("6.6.42", "#1"));
	assert_false(nfs_race_in_kernel("7.0-rc1", "#1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_table_gives_the_topmost_mount),
		cmocka_unit_test(only_known_kernels_keep_mounts_on_nfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
