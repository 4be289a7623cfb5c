/* The audit log's files: records, rotation, retention, and reading them back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/audit.h"
#include "policy/keys.h"

#define RECORD(time, event) "{\"version\":1,\"time\":\"" time "Z\",\"event\":\"" event "\"}\n"
#define DAY_SECONDS 86400L

static struct policy policy;
static char *directory;

static int make_state(void **state)
{
	char name[] = "/tmp/sjail-audit.XXXXXX";
	struct err err;

	(void)state;
	policy_init(&policy);
	policy.state_dir = xstrdup(mkdtemp(name));
	policy.project_state = path_join(name, "projects/p");
	policy.real_project = xstrdup("/p");
	policy.jail_id = xstrdup("0123456789ab");
	directory = policy_state_subdir(&policy, "audit", &err);
	return directory ? 0 : -1;
}

static int remove_state(void **state)
{
	int result = file_remove_tree(AT_FDCWD, policy.state_dir);

	(void)state;
	policy_free(&policy);
	free(take_ptr(&directory));
	return result;
}

static int record(const char *key, const char *value)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct err err;

	json_add_text(fields, key, value);
	return audit_write(&policy, "test", fields, &err);
}

static bool collect(struct json_object *item, void *list)
{
	json_object_array_add(list, json_object_get(item));
	return true;
}

static struct json_object *records_since(int64_t since)
{
	struct json_object *list = json_object_new_array();
	struct err err;

	assert_int_equal(audit_read(&policy, since, collect, list, &err), 0);
	return list;
}

static void assert_members(int64_t since, const char *key, const char *expected)
{
	auto_json struct json_object *list = records_since(since);
	auto_buf struct buf all = { 0 };

	for (size_t i = 0; i < json_object_array_length(list); i++)
		buf_addf(&all, "%s%s", i ? " " : "",
			 json_get_str(json_object_array_get_idx(list, i), key));
	assert_string_equal(buf_str(&all), expected);
}

static void put(const char *name, const char *text)
{
	auto_free char *path = path_join(directory, name);

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), 0600), 0);
}

static void find_files(struct strv *paths)
{
	auto_free char *pattern = path_join(directory, "*.jsonl");
	glob_t found = { 0 };

	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	strv_extend(paths, found.gl_pathv);
	globfree(&found);
}

static void text_stays_text(void **state)
{
	static const char hostile[] = "\"}\n" RECORD(
		"2031-01-01T00:00:00", "forged") "\033[2J\r\x7f\xc2\x9b\xe2\x80\xa8\xe2\x80\x8b";
	auto_strv struct strv files = { 0 };
	auto_buf struct buf text = { 0 };

	(void)state;
	assert_int_equal(record("text", hostile), 0);
	assert_members(0, "text", hostile);
	find_files(&files);
	assert_int_equal(file_read(AT_FDCWD, files.v[0], &text, 1 << 20), 0);
	for (size_t i = 0; i + 1 < text.len; i++)
		assert_in_range((unsigned char)text.data[i], ' ', '~');
}

static void a_field_cannot_replace_the_heading(void **state)
{
	(void)state;
	assert_int_equal(record("jail", "other"), 0);
	assert_members(0, "jail", policy.jail_id);
	assert_members(0, "jail_", "other");
}

static void a_long_record_is_cut_but_kept(void **state)
{
	auto_free char *text = memset(xcalloc((1 << 20) + 1, 1), 0x7f, 1 << 20);
	auto_json struct json_object *list = NULL;

	(void)state;
	assert_int_equal(record("text", text), 0);
	text[32000] = '\0';
	assert_int_equal(record("text", text), 0);
	list = records_since(0);
	assert_int_equal(json_object_array_length(list), 2);
	assert_true(json_get_bool(json_object_array_get_idx(list, 0), "truncated"));
	assert_string_equal(json_get_str(json_object_array_get_idx(list, 1), "text"), text);
}

static void a_full_file_is_followed_by_another(void **state)
{
	auto_free char *text = memset(xcalloc(30001, 1), 'x', 30000);
	auto_json struct json_object *list = NULL;
	auto_strv struct strv files = { 0 };

	(void)state;
	for (int i = 0; i < 300; i++)
		assert_int_equal(record("text", text), 0);
	find_files(&files);
	assert_int_equal(files.n, 2);
	list = records_since(0);
	assert_int_equal(json_object_array_length(list), 300);
}

static char *put_days_ago(int days)
{
	time_t when = time(NULL) - days * DAY_SECONDS;
	char name[32];
	struct tm tm;

	assert_true(strftime(name, sizeof(name), "%F.old.0.jsonl", gmtime_r(&when, &tm)));
	put(name, "");
	return path_join(directory, name);
}

static void old_files_are_removed(void **state)
{
	auto_free char *expired = put_days_ago(92), *kept = put_days_ago(88);

	(void)state;
	assert_int_equal(record("a", "b"), 0);
	assert_int_equal(access(expired, F_OK), -1);
	assert_int_equal(access(kept, F_OK), 0);
}

static void null_keeps_them_for_ever(void **state)
{
	auto_free char *old = put_days_ago(9000);

	(void)state;
	policy.audit.keep_days = -1;
	assert_int_equal(record("a", "b"), 0);
	assert_int_equal(access(old, F_OK), 0);
}

static void hosts_are_merged_by_time_and_damage_is_passed_over(void **state)
{
	(void)state;
	put("2031-01-01.login.0.jsonl",
	    RECORD("2031-01-01T01:00:00", "a") "{\"cut\n\n" RECORD(
		    "2031-01-01T03:00:00", "c") "{\"version\":2,\"event\":\"later\"}\n");
	put("2031-01-01.node1.0.jsonl", RECORD("2031-01-01T02:00:00", "b") "{\"unfinished\":");
	put("2031-01-02.login.0.jsonl", RECORD("2031-01-02T00:00:00", "d"));
	assert_members(0, "event", "a b c d");
	assert_members(1924992000 + 3 * 3600, "event", "c d");
}

static void a_cut_line_does_not_take_the_next(void **state)
{
	auto_strv struct strv files = { 0 };

	(void)state;
	assert_int_equal(record("n", "1"), 0);
	find_files(&files);
	assert_int_equal(truncate(files.v[0], 20), 0);
	assert_int_equal(record("n", "2"), 0);
	assert_members(0, "n", "2");
}

static void concurrent_writers_lose_nothing(void **state)
{
	auto_free char *text = memset(xcalloc(5001, 1), 'x', 5000);
	auto_json struct json_object *list = NULL;
	pid_t writers[8];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(writers); i++) {
		writers[i] = fork();
		for (int n = 0; writers[i] == 0; n++)
			if (n == 100 || record("text", text) < 0)
				_exit(n != 100);
	}
	for (size_t i = 0; i < ARRAY_LEN(writers); i++)
		assert_int_equal(spawn_wait(writers[i]), 0);
	list = records_since(0);
	assert_int_equal(json_object_array_length(list), 800);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_state, remove_state)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(text_stays_text),
		TEST(a_field_cannot_replace_the_heading),
		TEST(a_long_record_is_cut_but_kept),
		TEST(a_full_file_is_followed_by_another),
		TEST(old_files_are_removed),
		TEST(null_keeps_them_for_ever),
		TEST(hosts_are_merged_by_time_and_damage_is_passed_over),
		TEST(a_cut_line_does_not_take_the_next),
		TEST(concurrent_writers_lose_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
