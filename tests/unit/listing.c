/* When a listing may say that a name is absent, and when it must leave that to a look-up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/path.h"

static char *top;

static int make_top(void **state)
{
	char name[] = "/tmp/sjail-listing.XXXXXX";

	(void)state;
	top = realpath(mkdtemp(name), NULL);
	return top ? chdir(top) : -1;
}

static int remove_top(void **state)
{
	auto_free char *path = take_ptr(&top);

	(void)state;
	return file_remove_tree(AT_FDCWD, path);
}

static void put(const char *name)
{
	auto_fd int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_true(fd >= 0);
}

/* Asks in a scope of its own, in which every directory on the way may be listed. */
static bool lacks(const char *name)
{
	auto_listing const int look = listing_begin();
	auto_free char *path = xasprintf("%s/%s", top, name);
	auto_free char *parent = path_parent(path);

	listing_expect(top);
	listing_expect(parent);
	return listing_lacks(path);
}

static void absent_names_are_known_only_in_a_scope(void **state)
{
	auto_free char *path = path_join(top, "late");

	(void)state;
	assert_true(lacks("late"));
	assert_int_equal(errno, ENOENT);
	assert_true(lacks("late/beneath"));
	assert_false(listing_lacks(path));
	put("late");
	assert_false(lacks("late"));
}

static void no_link_is_followed(void **state)
{
	(void)state;
	assert_int_equal(mkdir("real", 0700) | symlink("real", "link"), 0);
	assert_true(lacks("real/absent"));
	assert_false(lacks("link/absent"));
	assert_false(lacks("real/../absent"));
}

static void names_that_a_filesystem_could_equate_are_looked_up(void **state)
{
	(void)state;
	put("Secret");
	assert_false(lacks("secret"));
	assert_false(lacks("Secret."));
	assert_false(lacks("SECRET~1"));
	assert_true(lacks("key"));
	put("\u212aey");
	assert_false(lacks("key"));
}

static void exempt_names_are_looked_up(void **state)
{
	auto_listing const int look = listing_begin();

	(void)state;
	listing_exempt("/home/someone/.snapshot/daily");
	assert_false(lacks(".snapshot"));
	assert_true(lacks("other"));
}

static void a_large_directory_is_not_listed(void **state)
{
	(void)state;
	for (int i = 0; i < 400; i++) {
		auto_free char *name = xasprintf("%0200d", i);

		put(name);
	}
	assert_false(lacks("absent"));
}

static void a_closed_directory_does_not_seem_empty(void **state)
{
	struct stat st;

	(void)state;
	assert_int_equal(mkdir("closed", 0600), 0);
	assert_int_equal(lstat("closed/absent", &st), -1);
	/* To root, nothing is closed. */
	const bool absent = errno == ENOENT;

	assert_int_equal(lacks("closed/absent"), absent);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_top, remove_top)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(absent_names_are_known_only_in_a_scope),
		TEST(no_link_is_followed),
		TEST(names_that_a_filesystem_could_equate_are_looked_up),
		TEST(exempt_names_are_looked_up),
		TEST(a_large_directory_is_not_listed),
		TEST(a_closed_directory_does_not_seem_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
