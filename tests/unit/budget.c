/* The arithmetic of budgets, also for hardware and days that the test cluster does not have. */
#include <setjmp.h>
#include <stdarg.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/demand.h"
#include "chaperon/budget/usage.h"
#include "chaperon/grammar/table.h"

#include <cmocka.h>

#define MIDNIGHT (20000LL * DAY_SECONDS)
#define NOW (MIDNIGHT + 10000)
#define NAME "0123456789ab-0123456789abcdef"
#define ENTRY "/s/projects/p/jobs/20260101/" NAME

static const struct policy policy = {
	.uid = 1000, .jail_id = "0123456789ab", .state_dir = "/s", .project_state = "/s/projects/p"
};
static struct err err;

static void amounts_are_read_as_slurm_reads_them(void **state)
{
	static const struct {
		int64_t (*parse)(const char *text);
		const char *text;
		int64_t amount;
	} cases[] = {
		{ amount_minutes, "90", 90 },
		{ amount_minutes, "1:01", 2 },
		{ amount_minutes, "2:00:00", 120 },
		{ amount_minutes, "1-2", 1560 },
		{ amount_minutes, "1-0:5", 1445 },
		{ amount_minutes, "0-0:0:1", 1 },
		{ amount_minutes, "0:0", AMOUNT_MAX },
		{ amount_minutes, "-1", AMOUNT_MAX },
		{ amount_minutes, "Infinite", AMOUNT_MAX },
		{ amount_minutes, "71582789", AMOUNT_MAX },
		{ amount_minutes, "1:2:3:4", -1 },
		{ amount_minutes, "1:", -1 },
		{ amount_minutes, "1-1-1", -1 },
		{ amount_minutes, "", -1 },
		{ amount_memory, "1025k", 2 },
		{ amount_memory, "7", 7 },
		{ amount_memory, "2GB", 2048 },
		{ amount_memory, "1t", 1 << 20 },
		{ amount_memory, "1.5G", -1 },
		{ amount_count, "2k", 2048 },
		{ amount_count, "99999999999999999999", AMOUNT_MAX },
		{ amount_count, "-1", -1 },
		{ amount_nodes, "2-4", 4 },
		{ amount_nodes, "1,8,2", 8 },
		{ amount_nodes, "1-9:2", 9 },
		{ amount_nodes, "2-", AMOUNT_MAX },
		{ amount_nodes, "x", -1 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (cases[i].parse(cases[i].text) != cases[i].amount)
			fail_msg("%s", cases[i].text);
	assert_int_equal(amount_listed("gpu,gres:gpu:a100:2,gres/gpu=4,gpu:1080ti,nic:9", "gpu"),
			 8);
	assert_int_equal(amount_listed("gpu:a:2(S:0,1),gpu:b:1(S:1)", "gpu"), 3);
	assert_int_equal(amount_listed("gpu:+2", "gpu"), AMOUNT_MAX);
	assert_int_equal(amount_listed("a100:2,3", NULL), 5);
	assert_int_equal(amount_tres("cpu=2,gres/gpu:a=1,gres/gpu=3", "gres/gpu"), 3);
	assert_int_equal(amount_tres("cpu=2,mem=1.50G", "mem"), 1536);
	assert_int_equal(amount_tres(NULL, "cpu"), -1);
}

static void check_demand(const struct hardware *hardware, const char *options, const char *expected)
{
	__attribute__((cleanup(submission_free))) struct submission submission = { 0 };
	auto_strv struct strv args = { 0 };
	auto_free char *found = NULL;
	struct demand most;

	strv_split(&args, options, " ");
	assert_int_equal(submission_parse_args(&submission, CLIENT_SBATCH, &policy, args.v, &err),
			 0);
	assert_int_equal(demand_estimate(&most, &submission, 0, hardware, &err), 0);
	found = xasprintf("%d nodes %d cpus %d gpus %d MiB", (int)most.nodes, (int)most.cpus,
			  (int)most.gpus, (int)most.memory_mb);
	assert_string_equal(found, expected);
}

static void demand_follows_the_hardware(void **state)
{
	struct hardware smt = { .nodes = 100,
				.cpus = 64,
				.gpus = 4,
				.memory_mb = 256000,
				.threads = 2,
				.unit = 2,
				.memory_per_cpu = 1000 };

	(void)state;
	check_demand(&smt, "-n1", "1 nodes 2 cpus 0 gpus 2000 MiB");
	check_demand(&smt, "-n3", "3 nodes 6 cpus 0 gpus 6000 MiB");
	check_demand(&smt, "-N1 -c4 --hint=nomultithread", "1 nodes 8 cpus 0 gpus 8000 MiB");
	check_demand(&smt, "-N2-3 --gres=gpu:2 --mem=1G", "3 nodes 6 cpus 6 gpus 3072 MiB");
	check_demand(&smt, "-N1 -G2 --gpus-per-task=1", "1 nodes 2 cpus 2 gpus 2000 MiB");
	check_demand(&smt, "-N1 -Ga:1 --gres=gpu:b:1", "1 nodes 2 cpus 2 gpus 2000 MiB");
	check_demand(&smt, "--gres=shard:8", "1 nodes 2 cpus 1 gpus 2000 MiB");
	check_demand(&smt, "--exclusive=user", "1 nodes 2 cpus 0 gpus 2000 MiB");
	check_demand(&smt, "--exclusive=user -S1", "1 nodes 64 cpus 4 gpus 64000 MiB");
	check_demand(&smt, "-N1 -marbitrary", "1 nodes 64 cpus 0 gpus 64000 MiB");
	check_demand(&smt, "-N1 -B2:8", "1 nodes 64 cpus 0 gpus 64000 MiB");
	check_demand(&smt, "-C[a*2&b*4]", "100 nodes 200 cpus 0 gpus 200000 MiB");
	smt.unit = 32;
	smt.least_nodes = 2;
	smt.memory_per_node = AMOUNT_MAX;
	check_demand(&smt, "-n1", "2 nodes 64 cpus 0 gpus 512000 MiB");
}

static int64_t size_of(const char *options)
{
	static const struct hardware hardware = { .nodes = 9,
						  .cpus = 64,
						  .gpus = 4,
						  .memory_mb = 9000,
						  .sockets = 2,
						  .threads = 2,
						  .unit = 2,
						  .memory_per_cpu = 1 };
	__attribute__((cleanup(submission_free))) struct submission submission = { 0 };
	auto_strv struct strv args = { 0 };
	struct demand most;

	strv_split(&args, options, " ");
	assert_int_equal(submission_parse_args(&submission, CLIENT_SBATCH, &policy, args.v, &err),
			 0);
	assert_int_equal(demand_estimate(&most, &submission, 0, &hardware, &err), 0);
	return most.nodes + most.cpus + most.gpus + most.memory_mb;
}

/* A row cannot claim that its value is counted unless something counts it. */
static void each_option_that_can_enlarge_a_job_raises_its_count(void **state)
{
	/* These become other options first, or are admitted by budget.c and tested on a cluster. */
	static const char *const elsewhere[] = { "array",    "clusters",  "multi-prog",
						 "nodefile", "partition", "reservation",
						 "time",     NULL };
	static const char *const values[][2] = { { "constraint", "=[a*2]" },
						 { "prefer", "=[a*2]" },
						 { "distribution", "=arbitrary" },
						 { "exclusive", "" },
						 { "gres", "=gpu:4" },
						 { "gres-flags", "=enforce-binding" },
						 { "network", "=blade" },
						 { "nodelist", "=n[1-4]" },
						 { "spread-job", "" },
						 { "tres-per-task", "=cpu=8" },
						 { "mem", "=99" },
						 { "mem-per-gpu", "=99" } };
	const char *base = "--gres=gpu:1 -c2";

	(void)state;
	for (const struct option_rule *rule = option_rules; rule < option_rules + option_rule_count;
	     rule++) {
		auto_free char *options = NULL;
		const char *value = "=4";

		if (!rule->growth || text_matches(rule->name, elsewhere) ||
		    !rule_applies(rule, CLIENT_SBATCH, release_built_for()))
			continue;
		for (size_t i = 0; i < ARRAY_LEN(values); i++)
			if (streq(values[i][0], rule->name))
				value = values[i][1];
		options = xasprintf("%s --%s%s", base, rule->name, value);
		if (size_of(options) <= size_of(base))
			fail_msg("%s", options);
	}
}

/* One booking, of 3 runs with 2 CPUs and a GPU for 1000 seconds. */
static void load_book(struct book *book, int64_t made)
{
	auto_free char *text = xasprintf("{\"version\":1,\"bookings\":{\"" NAME "\":{\"time\":%lld,"
					 "\"runs\":3,\"cpus\":2,\"gpus\":1,\"seconds\":1000}}}",
					 (long long)made);

	assert_int_equal(book_parse(book, text, strlen(text), &err), 0);
}

static struct usage reckon(struct book *book, job_info_t *job, const char *accounted)
{
	auto_jobs struct jobs queue = { 0 };
	auto_strv struct strv ended = { 0 };
	struct usage usage;

	jobs_adopt(&queue, &policy, job, job != NULL);
	strv_split(&ended, accounted, " ");
	usage_reckon(&usage, book, &queue, &ended, NOW);
	return usage;
}

#define JOB .job_id = 5, .user_id = 1000, .work_dir = ENTRY, .num_cpus = 2, .time_limit = 10

static void each_run_counts_once_from_the_best_source(void **state)
{
	job_info_t running = { JOB, .job_state = JOB_RUNNING, .submit_time = NOW - 60,
			       .start_time = NOW - 50, .tres_alloc_str = "cpu=2" };
	/* An earlier run of the job, a stale record of this one, and a job of no jail. */
	auto_free char *accounted = xasprintf("5 5 " ENTRY " %1$lld %1$lld %2$lld cpu=2 5 5 " ENTRY
					      " %3$lld %3$lld %4$lld cpu=2 "
					      "6 6 /home %1$lld %1$lld %2$lld cpu=9",
					      NOW - 100, NOW - 70, NOW - 60, NOW);
	auto_book struct book book = BOOK_CLOSED;
	struct usage usage;

	(void)state;
	load_book(&book, NOW - 200);
	usage = reckon(&book, &running, accounted);
	assert_int_equal(usage.queued, 1);
	assert_int_equal(usage.cpu_seconds, 2 * (600 + 30 + 1000));
	assert_int_equal(usage.gpu_seconds, 600 + 30 + 1000);
}

static void a_new_day_counts_only_what_falls_in_it(void **state)
{
	job_info_t pending = { JOB, .array_job_id = 5, .array_task_str = "2-3" };
	auto_free char *accounted = xasprintf("6 5_1 " ENTRY " 1 %lld %lld cpu=2,gres/gpu=0",
					      MIDNIGHT - 500, MIDNIGHT + 40);
	auto_book struct book book = BOOK_CLOSED;
	auto_book struct book forgotten = BOOK_CLOSED;

	(void)state;
	load_book(&book, MIDNIGHT - 600);
	assert_int_equal(reckon(&book, &pending, accounted).cpu_seconds, 2 * (40 + 2 * 600));
	assert_int_equal(book.v[0].runs, 3);
	load_book(&forgotten, MIDNIGHT - 1);
	assert_int_equal(reckon(&forgotten, NULL, "").cpu_seconds, 0);
	assert_int_equal(forgotten.v[0].runs, 0);
}

static void a_booking_shrinks_once_all_its_runs_were_seen_to_end(void **state)
{
	job_info_t cancelled = { JOB,
				 .job_state = JOB_CANCELLED,
				 .array_job_id = 5,
				 .array_task_str = "2-3",
				 .start_time = NOW,
				 .end_time = NOW };
	auto_free char *accounted = xasprintf("6 5_1 " ENTRY " 1 %lld %lld cpu=2", NOW - 7, NOW);
	auto_book struct book book = BOOK_CLOSED;

	(void)state;
	load_book(&book, NOW - 10);
	assert_int_equal(reckon(&book, &cancelled, accounted).cpu_seconds, 2 * 7);
	assert_int_equal(book.v[0].seconds, 7);
}

static void a_book_that_is_damaged_or_of_another_version_is_refused(void **state)
{
	static const char *const texts[] = { "{\"version\":2,\"bookings\":{}}", "{\"version\":1}",
					     "{\"version\":1,\"bookings\":{\"a\":{\"runs\":-1}}}",
					     "{\"version\":1,\"bookings\":{" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		auto_book struct book book = BOOK_CLOSED;

		assert_int_equal(book_parse(&book, texts[i], strlen(texts[i]), &err), -1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(amounts_are_read_as_slurm_reads_them),
		cmocka_unit_test(demand_follows_the_hardware),
		cmocka_unit_test(each_option_that_can_enlarge_a_job_raises_its_count),
		cmocka_unit_test(each_run_counts_once_from_the_best_source),
		cmocka_unit_test(a_new_day_counts_only_what_falls_in_it),
		cmocka_unit_test(a_booking_shrinks_once_all_its_runs_were_seen_to_end),
		cmocka_unit_test(a_book_that_is_damaged_or_of_another_version_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
