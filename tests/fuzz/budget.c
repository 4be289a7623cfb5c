/* The text is read as a book, as an amount of each kind, as sacct's fields and as sbatch's options.
 */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/demand.h"
#include "chaperon/budget/usage.h"

static const struct policy policy = { .user = "alice",
				      .jail_id = "0123456789ab",
				      .state_dir = "/s",
				      .project_state = "/s/projects/p" };

static void require_within(int64_t amount, int64_t least, int64_t most)
{
	if (amount < least || amount > most)
		abort();
}

static void check_demand(const struct strv *words)
{
	static const struct hardware hardware = { .nodes = 9,
						  .cpus = 8,
						  .gpus = 2,
						  .memory_mb = 99,
						  .threads = 2,
						  .unit = 2,
						  .most_memory_per_cpu = 9 };
	struct submission submission = { 0 };
	struct demand most;
	struct err err;

	/* A list of nodes goes to libslurm, which is not ours to fuzz. */
	if (submission_parse_args(&submission, CLIENT_SBATCH, &policy, strv_array(words), &err) ==
		    0 &&
	    !submission_find(&submission, 0, "nodelist") &&
	    demand_estimate(&most, &submission, 0, &hardware, &err) == 0) {
		require_within(most.nodes, 1, hardware.nodes);
		require_within(most.cpus, most.nodes, most.nodes * hardware.cpus);
		require_within(most.gpus, 0, most.nodes * hardware.gpus);
		require_within(most.memory_mb, 0, most.nodes * hardware.memory_mb);
	}
	submission_free(&submission);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	const struct jobs queue = { .policy = &policy };
	auto_book struct book book = BOOK_CLOSED;
	auto_strv struct strv words = { 0 };
	struct usage usage;
	struct err err;

	require_within(amount_minutes(text), -1, AMOUNT_MAX);
	require_within(amount_memory(text), -1, AMOUNT_MAX);
	require_within(amount_nodes(text), -1, AMOUNT_MAX);
	require_within(amount_listed(text, "gpu"), 0, AMOUNT_MAX);
	require_within(amount_tres(text, "mem"), -1, AMOUNT_MAX);
	strv_split(&words, text, "\n");
	check_demand(&words);
	if (book_parse(&book, text, strlen(text), &err) < 0)
		book_close(&book);
	usage_reckon(&usage, &book, &queue, &words, DAY_SECONDS);
	require_within(usage.cpu_seconds, 0, AMOUNT_MAX);
	return 0;
}
