#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "job/ledger.h"

#include <cmocka.h>

#define DAY 86400LL
#define WRITERS 16
#define EACH_WRITES 25

static struct policy policy = { .jail_id = "0123456789ab" };
static struct err err;

static int make_state(void **state)
{
	(void)state;
	policy.state_dir = xstrdup("/tmp/sjail-ledger.XXXXXX");
	if (!mkdtemp(policy.state_dir))
		return -1;
	policy.project_state = path_join(policy.state_dir, "projects/p");
	return 0;
}

static int remove_state(void **state)
{
	auto_fd int tmp = open("/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int result = file_remove_tree(tmp, path_base(policy.state_dir));

	(void)state;
	free(policy.state_dir);
	free(policy.project_state);
	return result;
}

static char *add(char *command)
{
	return ledger_add(&policy, &(struct ledger_record){ .command = command, .work_dir = "/w" },
			  &err);
}

/* @command is NULL where the record must be unreadable. */
static void assert_command(const char *entry, const char *command)
{
	struct ledger_record record = { 0 };

	assert_int_equal(ledger_read(entry, &record, &err), command ? 0 : -1);
	if (command)
		assert_string_equal(record.command, command);
	ledger_record_free(&record);
}

static void put_record(const char *entry, const char *text)
{
	auto_free char *path = path_join(entry, LEDGER_RECORD);

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), 0600), 0);
}

static void a_record_keeps_every_byte(void **state)
{
	char bytes[256] = "";
	auto_free char *entry = NULL;

	(void)state;
	for (size_t i = 1; i < sizeof(bytes); i++)
		bytes[i - 1] = (char)i;
	entry = add(bytes);
	assert_command(entry, bytes);
	ledger_remove(entry);
	assert_command(entry, NULL);
}

static void only_an_entry_itself_has_an_owner(void **state)
{
	static const struct {
		const char *path;
		enum ledger_owner owner;
	} cases[] = {
		{ "/projects/p/jobs/20260101/0123456789ab-0123456789abcdef", OWNER_JAIL },
		{ "/projects/p/jobs/20260101/f123456789ab-0123456789abcdef", OWNER_PROJECT },
		{ "/projects/pp/jobs/20260101/0123456789ab-0123456789abcdef", OWNER_OTHER_PROJECT },
		{ "/projects/p/jobs/20260101/0123456789ab-0123456789abcdef/..", OWNER_UNJAILED },
		{ "/projects/p/jobs/20260101/0123456789ab-0123456789abcde", OWNER_UNJAILED },
		{ "/projects/../jobs/20260101/0123456789ab-0123456789abcdef", OWNER_UNJAILED },
		{ "/projects/p/home/jobs/20260101/0123456789ab-0123456789abcdef", OWNER_UNJAILED },
		{ "x/projects/p/jobs/20260101/0123456789ab-0123456789abcdef", OWNER_UNJAILED },
		{ "", OWNER_UNJAILED },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		auto_free char *path = xasprintf("%s%s", policy.state_dir, cases[i].path);

		assert_int_equal(ledger_owner(&policy, path), cases[i].owner);
	}
	assert_int_equal(ledger_owner(&policy, NULL), OWNER_UNJAILED);
}

static void a_record_cut_short_anywhere_is_an_error_and_keeps_its_owner(void **state)
{
	auto_free char *entry = add("job.sh");
	auto_free char *path = path_join(entry, LEDGER_RECORD);
	struct stat st;

	(void)state;
	assert_int_equal(stat(path, &st), 0);
	while (st.st_size--) {
		assert_int_equal(truncate(path, st.st_size), 0);
		assert_command(entry, NULL);
		assert_int_equal(ledger_owner(&policy, entry), OWNER_JAIL);
	}
}

static void another_version_is_not_read(void **state)
{
	auto_free char *entry = add("job.sh");

	(void)state;
	put_record(entry, "{\"version\":1,\"command\":\"x\",\"later\":true}");
	assert_command(entry, "x");
	put_record(entry, "{\"version\":2,\"command\":\"x\"}");
	assert_command(entry, NULL);
	assert_non_null(strstr(err.cause, "version 1"));
}

static void an_oversized_record_is_refused_and_leaves_nothing(void **state)
{
	auto_free char *huge = xcalloc(LEDGER_FILE_MAX + 1, 1);
	auto_free char *pattern = path_join(policy.project_state, "jobs/*/*");
	glob_t found;

	(void)state;
	memset(huge, 'x', LEDGER_FILE_MAX);
	assert_null(add(huge));
	assert_string_equal(err.cause, "the command line is too long to record");
	assert_int_equal(glob(pattern, 0, NULL, &found), GLOB_NOMATCH);
}

static void many_writers_lose_nothing(void **state)
{
	auto_free char *pattern = path_join(policy.project_state, "jobs/*/*");
	bool seen[WRITERS * EACH_WRITES] = { false };
	pid_t writers[WRITERS];
	glob_t found;

	(void)state;
	for (int writer = 0; writer < WRITERS; writer++) {
		writers[writer] = fork();
		if (writers[writer] != 0)
			continue;
		for (int i = 0; i < EACH_WRITES; i++)
			if (!add(xasprintf("%d", writer * EACH_WRITES + i)))
				_exit(1);
		_exit(0);
	}
	for (int writer = 0; writer < WRITERS; writer++)
		assert_int_equal(spawn_wait(writers[writer]), 0);
	assert_int_equal(glob(pattern, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, ARRAY_LEN(seen));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct ledger_record record = { 0 };
		unsigned long long number;

		assert_int_equal(ledger_read(found.gl_pathv[i], &record, &err), 0);
		assert_true(text_to_uint(record.command, ARRAY_LEN(seen) - 1, &number));
		assert_false(seen[number]);
		seen[number] = true;
		ledger_record_free(&record);
	}
	globfree(&found);
}

static bool is_queued(const char *entry, const struct ledger_record *record, void *queued)
{
	(void)record;
	return queued && streq(entry, queued);
}

static void old_entries_are_folded_and_then_dropped(void **state)
{
	auto_free char *ended = add("ended"), *queued = add("queued");
	auto_free char *damaged = add("damaged"), *newer = add("newer");
	int64_t now = time(NULL), later = now + (LEDGER_LOOSE_DAYS + 1) * DAY;

	(void)state;
	put_record(damaged, "{");
	put_record(newer, "{\"version\":2}");
	assert_false(ledger_claim_tidy(&policy, now));
	ledger_tidy(&policy, now, is_queued, NULL);
	assert_int_equal(access(ended, F_OK), 0);

	assert_true(ledger_claim_tidy(&policy, later));
	assert_false(ledger_claim_tidy(&policy, later));
	ledger_tidy(&policy, later, is_queued, queued);
	assert_int_equal(access(ended, F_OK), -1);
	assert_int_equal(access(damaged, F_OK), -1);
	assert_int_equal(access(queued, F_OK), 0);
	assert_int_equal(access(newer, F_OK), 0);
	assert_command(ended, "ended");

	ledger_tidy(&policy, later, is_queued, NULL);
	assert_int_equal(access(queued, F_OK), -1);
	assert_command(queued, "queued");
	assert_command(ended, "ended");

	ledger_tidy(&policy, now + (LEDGER_KEEP_DAYS + 1) * DAY, is_queued, NULL);
	assert_command(damaged, NULL);
	assert_int_equal(err.errnum, ENOENT);
}

#define IN_NEW_STATE(test) cmocka_unit_test_setup_teardown(test, make_state, remove_state)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_NEW_STATE(a_record_keeps_every_byte),
		IN_NEW_STATE(only_an_entry_itself_has_an_owner),
		IN_NEW_STATE(a_record_cut_short_anywhere_is_an_error_and_keeps_its_owner),
		IN_NEW_STATE(another_version_is_not_read),
		IN_NEW_STATE(an_oversized_record_is_refused_and_leaves_nothing),
		IN_NEW_STATE(many_writers_lose_nothing),
		IN_NEW_STATE(old_entries_are_folded_and_then_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
