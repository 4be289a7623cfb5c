/* scancel. Its filters still apply, but only ever to an explicit list of jobs in scope. */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/query/output.h"
#include "chaperon/query/query.h"

#define STEPS_PAST_LIMIT 64 /* in one command, beside an id for each job */

static const struct query_option options[] = {
	{ AUTOCOMPLETE_ROW },
	{ VALUE("account", 'A') },
	{ VALUE("admin-comment", 0), .since = 2511, .refusal = "it is for administrators",
	  .remedy = "leave it out" },
	{ FLAG("batch", 'b') },
	{ FLAG("ctld", 0) },
	{ FLAG("cron", 'c'), .since = 2302, .refusal = "scrontab's jobs run outside the sandbox",
	  .remedy = "cancel them from an ordinary shell" },
	{ FLAG("full", 'f') },
	{ ALONE("help", 0) },
	{ FLAG("hurry", 'H') },
	{ FLAG("interactive", 'i') },
	{ CLUSTERS_ROW },
	{ FLAG("me", 0), .use = USE_OWN },
	{ VALUE("name", 'n'), .also = { "jobname" } },
	{ VALUE("nodelist", 'w'), .use = USE_OWN },
	{ VALUE("partition", 'p') },
	{ VALUE("qos", 'q') },
	{ FLAG("quiet", 'Q'), .use = USE_OWN },
	{ VALUE("reservation", 'R') },
	{ VALUE("sibling", 0) },
	{ VALUE("signal", 's') },
	{ VALUE("state", 't') },
	{ ALONE("usage", 0) },
	{ VALUE("user", 'u'), .use = USE_OWN },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ VALUE("wckey", 0) },
};

static const char *const variables[] = {
	"SCANCEL_ACCOUNT",
	"SCANCEL_BATCH",
	"SCANCEL_CTLD",
	"SCANCEL_FULL",
	"SCANCEL_HURRY",
	"SCANCEL_INTERACTIVE",
	"SCANCEL_NAME",
	"SCANCEL_PARTITION",
	"SCANCEL_QOS",
	"SCANCEL_STATE",
	"SCANCEL_VERBOSE",
	"SCANCEL_WCKEY",
	NULL,
};

static bool has_user_filter(const struct query *query)
{
	return query_find(query, "me") || query_value(query, "user", "SCANCEL_USER");
}

static bool has_filter(const struct query *query)
{
	static const char *const filters[][2] = {
		{ "account", "SCANCEL_ACCOUNT" },
		{ "name", "SCANCEL_NAME" },
		{ "partition", "SCANCEL_PARTITION" },
		{ "qos", "SCANCEL_QOS" },
		{ "state", "SCANCEL_STATE" },
		{ "wckey", "SCANCEL_WCKEY" },
		{ "nodelist", NULL },
		{ "reservation", NULL },
	};

	for (size_t i = 0; i < ARRAY_LEN(filters); i++)
		if (query_value(query, filters[i][0], filters[i][1]))
			return true;
	return has_user_filter(query);
}

/* What the real client said when it was given ids that the user never typed. */
struct complaints {
	bool missing, other;
};

/* A job that ended between the two look-ups is no error for someone who asked by filter. */
static void filter_missing(struct buf *in, struct buf *out, bool last, void *context)
{
	struct complaints *complaints = context;

	while (in->len) {
		const char *newline = memchr(in->data, '\n', in->len);
		size_t len = newline ? (size_t)(newline + 1 - in->data) : in->len;
		auto_free char *line = xstrndup(in->data, len);

		if (!newline && !last)
			return;
		if (strstr(line, "Kill job error") &&
		    strstr(line, slurm_strerror(ESLURM_INVALID_JOB_ID))) {
			complaints->missing = true;
		} else {
			/* -v calls it an error that nothing matched, but does not fail for it. */
			if (!strstr(line, "No active jobs match"))
				complaints->other |=
					strstr(line, "error:") || strstr(line, "fatal:");
			buf_add(out, in->data, len);
		}
		buf_consume(in, len);
	}
}

static int cancel_some(struct query *query, const struct strv *ids, struct err *err)
{
	struct complaints complaints = { 0 };
	int status;

	query->call.filter_err = filter_missing;
	query->call.context = &complaints;
	status = query_run(query, ids, err);
	query->call.context = query;
	return status == EXITED(1) && complaints.missing && !complaints.other ? 0 : status;
}

/*
 * Jobs answer signals by saving their state and requeueing themselves, and an unjailed one would
 * then run again from files that the jail can write. It can only be cancelled.
 */
static bool must_spare(const struct query *query, const job_info_t *job)
{
	static const char *const kills[] = { "9", "KILL", "SIGKILL" };
	const char *signal = query_value(query, "signal", NULL);

	for (size_t i = 0; signal && i < ARRAY_LEN(kills); i++)
		if (strcasecmp(signal, kills[i]) == 0)
			return false;
	return signal && ledger_owner(query->policy, job->work_dir) == OWNER_UNJAILED;
}

static int check_signal(const struct query *query, const struct strv *words,
			const struct jobs *jobs, struct err *err)
{
	strv_each(word, words) {
		size_t position = 0;
		const job_info_t *job =
			jobs_next(jobs, (uint32_t)strtoul(*word, NULL, 10), &position);

		if (job && must_spare(query, job)) {
			err_set(err, "--signal is refused: job %u runs outside the sandbox",
				job->job_id);
			return err_remedy(err, "cancel it, or signal it from an ordinary shell");
		}
	}
	return 0;
}

static int cancel_by_filter(struct query *query, const struct jobs *jobs, struct err *err)
{
	auto_strv struct strv ids = { 0 };
	int status = 0;

	for (size_t i = 0; i < jobs->n && status == 0; i++) {
		const job_info_t *job = jobs->v[i];
		size_t position = 0;

		if (must_spare(query, job))
			continue;
		if (!job->array_job_id) {
			if (job_is_active(job))
				strv_pushf(&ids, "%u", job->job_id);
		} else if (jobs_next(jobs, job->array_job_id, &position) == job) {
			strv_pushf(&ids, "%u", job->array_job_id);
		}
		if (ids.n == JOB_IDS_MAX) {
			status = cancel_some(query, &ids, err);
			strv_free(&ids);
		}
	}
	/* With no id at all, the filters would reach every job of the user's. */
	if (!ids.n)
		strv_pushf(&ids, "%u", decoy_none());
	return status ? status : cancel_some(query, &ids, err);
}

/*
 * The budget cannot pay for ids that are repeated or name no job. Those that do name one are still
 * cancelled. Returns 0 or a wait status if nothing else was named; else -1, and @err stands.
 */
static int cancel_known(struct query *query, const struct strv *words, const struct jobs *jobs,
			struct err *err)
{
	auto_strv struct strv known = { 0 };
	struct err refusal = *err;
	size_t room = STEPS_PAST_LIMIT, left_out = 0;
	int status;

	for (size_t i = 0; i < jobs->n; i++)
		room += (size_t)job_task_count(jobs->v[i]);
	strv_each(word, words) {
		size_t position = 0;

		if (strv_has(&known, *word))
			continue;
		if (known.n < room &&
		    jobs_next(jobs, (uint32_t)strtoul(*word, NULL, 10), &position))
			strv_push(&known, *word);
		else
			left_out++;
	}
	if (!known.n)
		return -1;
	json_add_strv(query->request->audit, "jobs", &known);
	status = query_run(query, &known, err);
	if (status < 0 || !left_out)
		return status;
	*err = refusal;
	return err_prefix(err, "%zu of the ids went to Slurm; for the other %zu", known.n,
			  left_out);
}

static int cancel_on(struct query *query, const char *cluster, size_t index, struct err *err)
{
	auto_strv struct strv words = { 0 };
	auto_strv struct strv ids = { 0 };
	auto_jobs struct jobs jobs = { 0 };

	(void)index;
	strv_each(operand, &query->operands) {
		size_t before = words.n;

		job_ids_split(&words, *operand);
		if (words.n == before)
			strv_push(&words, *operand); /* malformed, and never the lack of an id */
	}
	if (job_ids_load(&jobs, query->policy, cluster, &words, NULL, err) < 0)
		return query_load_failed("slurm_load_jobs error", err);
	if (!words.n)
		return cancel_by_filter(query, &jobs, err);
	rewrite_free(&query->rewrite);
	if (job_ids_scope(&ids, &words, &jobs, &query->rewrite.decoys,
			  "scancel: error: Invalid job id ", err) < 0 ||
	    check_signal(query, &words, &jobs, err) < 0)
		return -1;
	if (budget_request_ids(&jobs, ids.n, err) < 0)
		return cancel_known(query, &ids, &jobs, err);
	if (query->rewrite.decoys.n)
		output_rewrite(query);
	json_add_strv(query->request->audit, "jobs", &words);
	return query_run(query, &ids, err);
}

static int serve(struct query *query, struct err *err)
{
	auto_free char *user = query_user(query, "user", "SCANCEL_USER");

	if (!query->operands.n && !has_filter(query))
		return err_verbatim(err, 1, "scancel: error: No job identification provided");
	if (query_pass_nodes(query, "nodelist", err) < 0)
		return -1;
	if (has_user_filter(query))
		strv_pushf(&query->call.args, "--user=%s", user);
	/* It hides only the complaints about missing jobs, which cancel_some() has to see. */
	if (query->operands.n && query_find(query, "quiet"))
		strv_push(&query->call.args, "--quiet");
	query->call.pass_stdin = query_find(query, "interactive") ||
				 env_get(query->call.env.v, "SCANCEL_INTERACTIVE");
	return query_each_cluster(query, cancel_on, err);
}

int handle_scancel(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = options,
		.option_count = ARRAY_LEN(options),
		.variables = variables,
		.serve = serve,
	};

	return query_serve(&client, request, err);
}
