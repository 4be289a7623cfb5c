/* The query clients' options and ids, and the filters of their output. */
#include <setjmp.h>
#include <stdarg.h>

#include "tests/unit/query-fixture.h"

#include <cmocka.h>

#include "chaperon/call/history.h"
#include "chaperon/query/output.h"
#include "chaperon/query/report_filter.h"
#include "chaperon/query/rows.h"
#include "chaperon/slurm/ports.h"

#define NONE "67043329"
#define FIRST "67043330" /* stand-in */

/* @expected is the real client's arguments, or "!" and the start of the refusal. */
static void check(const char *line, const char *expected)
{
	const struct fixture_client *client = fixture_clients;
	auto_strv struct strv words = { 0 };
	struct err err = { 0 };
	int status;

	strv_split(&words, line, " ");
	while (!streq(client->name, words.v[0]))
		client++;
	status = fixture_serve(client, words.v + 1, &err);
	if (expected[0] != '!') {
		assert_string_equal(status < 0 ? err.cause : buf_str(&fixture_call) + 1, expected);
	} else {
		assert_int_equal(status, -1);
		err.cause[strlen(expected + 1)] = '\0';
		assert_string_equal(err.cause, expected + 1);
	}
	buf_free(&fixture_call);
}

static void command_lines_are_rebuilt(void **state)
{
	(void)state;
	check("squeue -hj1,6 --part=a SLURM_CONF=/x",
	      "--noheader --partitions=a --users=1000 --jobs=1," FIRST);
	check("squeue -s", "--steps --users=1000 --local --jobs=1,2,4,5");
	check("squeue -u bob -j 2_[3,4]", "--users=0 --jobs=2_[3],2_[4]");
	check("scancel 1 --sig USR1 4+1 4+2", "--signal=USR1 1 4+1 " FIRST "+2");
	check("scancel SCANCEL_USER=alice", "--user=1000 1 2 4 5");
	check("scancel -w ./file 1", "--nodelist=node1 1");
	check("scontrol rel Name=job", "-- release 1 2_[2-9] 4 5");
	check("scontrol u job=1 com x TimeL+=5 d=afterok:1:7",
	      "-- update JobId=1 Comment=x TimeLimit+=5 Dependency=afterok:1:" NONE);
	check("scontrol sho j=8", "-- show jobs " FIRST);
	check("sacctmgr list user bob withass",
	      "--readonly -- show Users WithAssoc Users=no:such:name");
	check("sinfo -M ALL", "--clusters=home");
	check("sacct --help -f x", "--help");
}

static void what_has_no_row_is_refused(void **state)
{
	(void)state;
	check("squeue --yaml", "!--yaml is refused");
	check("sacct --fil=x", "!--file is refused");
	check("scancel 1x", "!scancel: error: Invalid job id 1x");
	check("scancel 4294967302", "!scancel: error: Invalid job id");
	check("scontrol tok", "!`token` is refused");
	check("scontrol update JobId=1 Future=1", "!updating Future is refused");
	check("sinfo -n a[1-2000]b[1-2000]", "!--nodes is refused");
	check("sinfo -M home,away", "!cluster away is refused");
}

static void ids_are_parsed_whole(void **state)
{
	static const char *const good[] = {
		"1", "1_2", "1_*", "1_[1-3,5%2]", "1+0.2+1", "1.batch"
	};
	static const char *const bad[] = { "",	   "0",	 "+1", " 1",	    "1_",
					   "1_[1", "1.", "1+", "4294967294" };
	struct job_ref ref;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		assert_true(job_ref_parse(&ref, good[i]));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(job_ref_parse(&ref, bad[i]));
	assert_int_equal(task_list_count("1,4-20:4%2"), 6);
	assert_int_equal(task_list_count("[1-3%2]"), 3);
	assert_int_equal(task_list_count("1%1,2-99"), -1);
	assert_int_equal(task_list_count("3-1"), -1);
	assert_int_equal(task_list_count("1-3:0"), -1);
	assert_true(task_list_has("1,4-20:4%2", 12));
	assert_false(task_list_has("1,4-20:4%2", 13));
}

static void dependencies_lose_hidden_ids(void **state)
{
	auto_jobs struct jobs jobs = { 0 };
	auto_free char *scoped = NULL;

	(void)state;
	jobs_adopt(&jobs, &fixture_policy, fixture_queue, ARRAY_LEN(fixture_queue));
	scoped = job_dependency_scope(
		"after:1+6:6,afterok:+7:2_[6,7]?afterany:2_8,singleton,4294967302", &jobs);
	assert_string_equal(scoped, "after:1+6:" NONE ",afterok:+" NONE
				    ":2_[6,7]?afterany:2_8,singleton," NONE);
}

static void rows_are_kept_by_their_tags_however_they_arrive(void **state)
{
	static const char text[] = "CLUSTER: home\nU<s>UID WORK_DIR<e>ID\n"
				   "1<s>1000 " ENTRY "<e>one\nline two\n"
				   "1<s>1000 /home/alice\n" ENTRY "<e>unjailed\n"
				   "1<s>1001 " ENTRY "<e>bob's\n"
				   "1<s>1000 " OTHER_ENTRY "<e>other\n"
				   "1<s>1000 " ENTRY "<e>last\n";

	(void)state;
	for (size_t step = 1; step < sizeof(text); step++) {
		struct rewrite rewrite = { .policy = &fixture_policy };
		struct rows rows = { .rewrite = &rewrite, .start = "<s>", .end = "<e>" };
		auto_buf struct buf in = { 0 };
		auto_buf struct buf out = { 0 };

		for (size_t at = 0; at < strlen(text); at += step) {
			buf_add(&in, text + at, strnlen(text + at, step));
			rows_filter(&in, &out, false, &rows);
		}
		rows_filter(&in, &out, true, &rows);
		assert_string_equal(buf_str(&out), "CLUSTER: home\nID\none\nline two\nlast\n");
		buf_free(&rows.shown);
	}
}

static void rows_cut_short_show_nothing_hidden(void **state)
{
	static const char text[] = "1<s>1000 " ENTRY "<e>mine\n1<s>1000 /home<e>hidden\n";

	(void)state;
	for (size_t len = 0; len < sizeof(text); len++) {
		struct rewrite rewrite = { .policy = &fixture_policy };
		struct rows rows = { .rewrite = &rewrite, .start = "<s>", .end = "<e>" };
		auto_buf struct buf in = { 0 };
		auto_buf struct buf out = { 0 };

		buf_add(&in, text, len);
		rows_filter(&in, &out, true, &rows);
		assert_true(!out.len || streq(out.data, "mine\n"));
		buf_free(&rows.shown);
	}
}

/* No more than @held_max bytes may wait in the filter, in whatever pieces @text arrives. */
static void check_priorities(const char *tag, const char *text, size_t held_max,
			     const char *expected)
{
	auto_jobs struct jobs jobs = { 0 };

	jobs_adopt(&jobs, &fixture_policy, fixture_queue, ARRAY_LEN(fixture_queue));
	for (size_t step = 1; step <= strlen(text); step++) {
		struct rewrite rewrite = { .policy = &fixture_policy, .jobs = &jobs };
		struct rows rows = { .rewrite = &rewrite, .start = tag, .end = "<e>" };
		auto_buf struct buf in = { 0 };
		auto_buf struct buf out = { 0 };

		for (size_t at = 0; at < strlen(text); at += step) {
			buf_add(&in, text + at, strnlen(text + at, step));
			rows_filter(&in, &out, false, &rows);
			assert_in_range(in.len, 0, held_max);
		}
		rows_filter(&in, &out, true, &rows);
		assert_string_equal(buf_str(&out), expected);
		buf_free(&rows.shown);
	}
}

static void priorities_out_of_scope_are_dropped_whole_and_never_held(void **state)
{
	(void)state;
	check_priorities(NULL, "  JOBID\n  6 x\ny\n  1 a\nb\n  8 z\n  3 c\n  7", 7,
			 "  JOBID\n  1 a\nb\n  3 c\n");
	check_priorities("<t>",
			 "J<t>JOBID<e>ID\n6<t>6<e>a hidden row that is longer than any tag\n1:\n"
			 "1<t>1<e>one\n6:two\n8<t>8<e>\n3<t>3<e>c\n7<t",
			 strlen("\nJ<t>J<t>JOBID<e"), "ID\none\n6:two\nc\n");
}

static void reports_are_sifted(void **state)
{
	auto_jobs struct jobs jobs = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;
	static const char json[] =
		"{\"jobs\":[{\"job_id\":1},{\"job_id\":6},{\"job_id\":\"2_[3]\"},7],"
		"\"steps\":[{\"id\":\"8.0\"},{\"id\":{\"job_id\":3}}]}";
	auto_json struct json_object *root = json_parse(json, strlen(json), &err);

	(void)state;
	jobs_adopt(&jobs, &fixture_policy, fixture_queue, ARRAY_LEN(fixture_queue));
	assert_int_equal(report_filter_records(
				 &jobs, "JobId=",
				 "x\nJobId=6 a\n  JobId=1\n\nJobId=1 b\n  c\n\nJobId=4294967297\n",
				 &out),
			 1);
	report_filter_statistics(
		&fixture_policy,
		"RPCs by user\n\tbob (    1001) count:1\n\talice (    1000) count:2\n", &out);
	report_filter_reservations(&fixture_policy, "R Users=bob,alice G\nR Users=bob\n", &out);
	assert_string_equal(buf_str(&out), "JobId=1 b\n  c\n\n"
					   "RPCs by user\n\talice (    1000) count:2\n"
					   "R Users=alice G\nR Users=(null)\n");
	assert_true(json_scope_queue(root, &jobs));
	assert_string_equal(json_text(root), "{\"jobs\":[{\"job_id\":1},{\"job_id\":\"2_[3]\"}],"
					     "\"steps\":[{\"id\":{\"job_id\":3}}]}");
}

static void an_id_that_a_hidden_record_shares_is_dropped(void **state)
{
	auto_history struct history history = { 0 };
	auto_strv struct strv values = { 0 };
	auto_strv struct strv ids = { 0 };
	auto_free char *kept = NULL;

	(void)state;
	history_split(&values,
		      "1|1|1000|" ENTRY "|a|\n2|2|1000|" ENTRY "|b|\n2|2|1000|/home|old|\n"
		      "4|3_1|1000|" ENTRY "|c|\n",
		      "|");
	assert_true(history_parse(&history, &values, false));
	strv_split(&ids, "1.0 2 3_1 9", " ");
	history_scope_ids(&history, &fixture_policy, &ids);
	kept = strv_join(&ids, " ");
	assert_string_equal(kept, "1.0 3_1");
}

static void ports_are_found_in_slurm_conf(void **state)
{
	auto_strv struct strv ports = { 0 };
	auto_strv struct strv includes = { 0 };
	auto_free char *found = NULL;

	(void)state;
	assert_true(ports_parse("SlurmdPort=1\nNodeName=a port=7001 # Port=2\nInclude nodes.conf\n"
				"NodeName=b[1-3] Port = \"[7002-7003,7009]\"\n",
				&ports, &includes));
	found = strv_join(&ports, " ");
	assert_string_equal(found, "7001 7002-7003 7009");
	assert_string_equal(includes.v[0], "nodes.conf");
	assert_false(ports_parse("NodeName=a Port=70[01-02]", &ports, &includes));
	assert_false(ports_parse("NodeName=a Port=\\\n1", &ports, &includes));
	assert_false(ports_from_file("/nonexistent/slurm.conf", &ports));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(command_lines_are_rebuilt),
		cmocka_unit_test(what_has_no_row_is_refused),
		cmocka_unit_test(ids_are_parsed_whole),
		cmocka_unit_test(dependencies_lose_hidden_ids),
		cmocka_unit_test(rows_are_kept_by_their_tags_however_they_arrive),
		cmocka_unit_test(rows_cut_short_show_nothing_hidden),
		cmocka_unit_test(priorities_out_of_scope_are_dropped_whole_and_never_held),
		cmocka_unit_test(reports_are_sifted),
		cmocka_unit_test(an_id_that_a_hidden_record_shares_is_dropped),
		cmocka_unit_test(ports_are_found_in_slurm_conf),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
