/* Everything that reads a client's output, or slurm.conf. */
#include "tests/unit/query-fixture.h"

#include "chaperon/call/history.h"
#include "chaperon/query/output.h"
#include "chaperon/query/report_filter.h"
#include "chaperon/query/rows.h"
#include "chaperon/slurm/ports.h"

/* @text is the end of a row in scope, and the directory and the end of a hidden one. */
static void check_rows(const char *text)
{
	struct rewrite rewrite = { .policy = &fixture_policy };
	struct rows rows = { .rewrite = &rewrite, .start = "<s>", .end = "<e>" };
	auto_buf struct buf in = { 0 };
	auto_buf struct buf out = { 0 };
	auto_free char *expected = xasprintf("%s\n", text);

	buf_addf(&in, "1<s>1000 " ENTRY "<e>%s\n1<s>1000 /home%s<e>%s\n", text, text, text);
	rows_filter(&in, &out, true, &rows);
	if (!strstr(text, rows.start))
		REQUIRE(streq(buf_str(&out), expected), text);
	buf_free(&rows.shown);
	rewrite_free(&rewrite);
}

/* @text is the rest of a row in scope, and of a hidden one. */
static void check_priorities(const struct jobs *jobs, const char *text)
{
	struct rewrite rewrite = { .policy = &fixture_policy, .jobs = jobs };
	struct rows tagged = { .rewrite = &rewrite, .start = "<t>", .end = "<e>" };
	struct rows plain = { .rewrite = &rewrite };
	auto_buf struct buf in = { 0 };
	auto_buf struct buf out = { 0 };
	auto_free char *expected = xasprintf("%s\n", text);

	buf_addf(&in, "1<t>1<e>%s\n6<t>6<e>%s\n", text, text);
	rows_filter(&in, &out, true, &tagged);
	if (!strstr(text, tagged.start))
		REQUIRE(streq(buf_str(&out), expected), text);
	buf_free(&in);
	buf_free(&out);
	buf_add_str(&in, text);
	rows_filter(&in, &out, true, &plain);
	REQUIRE(!strstr(buf_str(&out), "\n6 ") && !starts_with(buf_str(&out), "6 "), text);
	buf_free(&tagged.shown);
	buf_free(&plain.shown);
	rewrite_free(&rewrite);
}

static void check_history(const char *text)
{
	auto_history struct history history = { 0 };
	auto_strv struct strv values = { 0 };
	auto_strv struct strv ids = { 0 };

	history_split(&values, text, "|");
	strv_split(&ids, "1 2_1 3", " ");
	if (history_parse(&history, &values, false))
		history_scope_ids(&history, &fixture_policy, &ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	struct rewrite rewrite = { .policy = &fixture_policy };
	auto_strv struct strv ports = { 0 };
	auto_strv struct strv includes = { 0 };
	auto_jobs struct jobs jobs = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;
	auto_json struct json_object *root = json_parse(text, strlen(text), &err);

	jobs_adopt(&jobs, &fixture_policy, fixture_queue, ARRAY_LEN(fixture_queue));
	report_filter_records(&jobs, "JobId=", text, &out);
	REQUIRE(!strstr(buf_str(&out), "\nJobId=6 ") && !starts_with(buf_str(&out), "JobId=6 "),
		text);
	report_filter_statistics(&fixture_policy, text, &out);
	report_filter_reservations(&fixture_policy, text, &out);
	check_rows(text);
	check_priorities(&jobs, text);
	check_history(text);
	ports_parse(text, &ports, &includes);

	/* As if the ledger had been read. */
	rewrite_use(&rewrite, &jobs);
	rewrite.entry = xstrdup(ENTRY);
	rewrite.record = (struct ledger_record){ .work_dir = xstrdup("/work"),
						 .std_in = xstrdup("in"),
						 .std_err = xstrdup("%j.err"),
						 .submit_line = xstrdup("sbatch job.sh") };
	rewrite_submit_line(&rewrite, "sbatch " ENTRY "/script");
	decoy_for(&rewrite.decoys, 6);
	if (root && json_scope_queue(root, &jobs))
		rewrite_json(&rewrite, root);
	rewrite_text(&rewrite, (const char *)data, size, &out);
	rewrite_free(&rewrite);
	return 0;
}
