/* squeue, and sprio, which selects jobs in the same way. */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/output.h"
#include "chaperon/query/query.h"
#include "chaperon/query/rows.h"
#include "policy/clients.h"

/* squeue's own defaults, which are the same from 22.05 to 26.05. */
#define DEFAULT_START "jobarrayid:.18 ,partition:.9 ,name:.8 ,username:.8 ,"
#define DEFAULT_END "numnodes:.6 ,reasonlist:0"
#define DEFAULT_SHORT DEFAULT_START "statecompact:.2 ,timeused:.10 ," DEFAULT_END
#define DEFAULT_LONG DEFAULT_START "state:.8 ,timeused:.10 ,timelimit:.9 ," DEFAULT_END
#define DEFAULT_WITH_START "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"

static const struct query_option squeue_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ VALUE("accounts", 'A'), .also_letter = 'U' },
	{ FLAG("all", 'a') },
	{ FLAG("array", 'r') },
	{ FLAG("array-unique", 0), .until = 2205 },
	{ FLAG("expand-patterns", 0), .since = 2405 },
	{ VALUE("Format", 'O'), .valid = is_format },
	{ VALUE("format", 'o'), .valid = is_format },
	{ FLAG("federation", 0) },
	{ ALONE("help", 0) },
	{ ALONE("helpstate", 0), .since = 2405 },
	{ ALONE("helpformat", 0), .since = 2405 },
	{ ALONE("helpFormat", 0), .since = 2405 },
	{ FLAG("hide", 0) },
	{ VALUE("iterate", 'i'), .use = USE_OWN },
	{ MAYBE("jobs", 'j'), .use = USE_OWN, .valid = is_anything },
	{ FLAG("local", 0) },
	{ FLAG("long", 'l') },
	{ VALUE("licenses", 'L') },
	{ CLUSTERS_ROW },
	{ FLAG("me", 0), .use = USE_OWN },
	{ VALUE("name", 'n') },
	{ FLAG("noconvert", 0) },
	{ VALUE("nodelist", 'w'), .also = { "node", "nodes" }, .valid = is_node_list },
	{ FLAG("noheader", 'h') },
	{ FLAG("notme", 0), .since = 2405 },
	{ FLAG("only-job-state", 0), .since = 2311 },
	{ VALUE("partitions", 'p') },
	{ FLAG("priority", 'P') },
	{ VALUE("qos", 'q') },
	{ VALUE("reservation", 'R') },
	{ VALUE("running-over", 0), .since = 2511 },
	{ VALUE("running-under", 0), .since = 2511 },
	{ FLAG("sibling", 0), .also = { "sib" } },
	{ VALUE("sort", 'S') },
	{ FLAG("start", 0) },
	{ MAYBE("steps", 's'), .use = USE_OWN },
	{ VALUE("states", 't') },
	{ ALONE("usage", 0) },
	{ VALUE("users", 'u'), .use = USE_OWN, .also = { "user" } },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ DATA_ROW("json") },
	{ DATA_ROW("yaml"), YAML_REFUSED },
};

static const char *const squeue_variables[] = {
	"SQUEUE_ACCOUNT",      "SQUEUE_ALL",	    "SQUEUE_ARRAY",
	"SQUEUE_ARRAY_UNIQUE", "SQUEUE_FEDERATION", "SQUEUE_FORMAT",
	"SQUEUE_FORMAT2",      "SQUEUE_LICENSES",   "SQUEUE_LOCAL",
	"SQUEUE_NAMES",	       "SQUEUE_PARTITION",  "SQUEUE_PRIORITY",
	"SQUEUE_QOS",	       "SQUEUE_SIB",	    "SQUEUE_SIBLING",
	"SQUEUE_SORT",	       "SQUEUE_STATES",	    NULL,
};

static const struct query_option sprio_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("noheader", 'h') },
	{ MAYBE("jobs", 'j'), .use = USE_OWN, .valid = is_anything },
	{ FLAG("long", 'l') },
	{ CLUSTERS_ROW },
	{ FLAG("norm", 'n') },
	{ VALUE("format", 'o'), .valid = is_format },
	{ VALUE("sort", 'S') },
	{ VALUE("partition", 'p') },
	{ VALUE("users", 'u'), .use = USE_OWN, .also = { "user" } },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ FLAG("weights", 'w') },
	{ FLAG("federation", 0) },
	{ ALONE("help", 0) },
	{ ALONE("helpformat", 0), .since = 2405 },
	{ FLAG("local", 0) },
	{ FLAG("sibling", 0), .also = { "sib" } },
	{ ALONE("usage", 0) },
};

static const char *const sprio_variables[] = { "SPRIO_FEDERATION", "SPRIO_FORMAT", "SPRIO_LOCAL",
					       "SPRIO_SIBLING", NULL };

/* The value of --@name: the last one given, or the operand after a bare -j or -s. */
static const char *list_value(const struct query *query, const char *name)
{
	if (!query_find(query, name))
		return NULL;
	if (query->operands.n && (streq(name, "jobs") || !query_find(query, "jobs")))
		return query->operands.v[0];
	for (size_t i = query->given_count; i-- > 0;)
		if (streq(query->given[i].row->name, name) && query->given[i].value)
			return query->given[i].value;
	return NULL;
}

static int check_operands(const struct query *query, struct err *err)
{
	size_t taken = query_find(query, "jobs") || query_find(query, "steps");

	if (query->operands.n <= taken)
		return 0;
	return err_verbatim(err, 1, "%s: error: Unrecognized option: %s", query->request->client,
			    query->operands.v[taken]);
}

/* The ids of all the jobs in scope that squeue could show. */
static void list_scope(const struct query *query, const struct jobs *jobs, struct strv *ids)
{
	bool any_state = query_value(query, "states", "SQUEUE_STATES");

	for (size_t i = 0; i < jobs->n; i++) {
		const job_info_t *job = jobs->v[i];
		uint32_t id = job->array_job_id ? job->array_job_id : job->job_id;
		size_t position = 0;

		if (job->array_job_id) {
			if (jobs_next(jobs, id, &position) != job)
				continue;
		} else if (!any_state && !job_is_active(job) &&
			   !(job->job_state & JOB_STATE_FLAGS)) {
			continue;
		}
		strv_pushf(ids, "%u", id);
	}
	/* No id would mean all jobs, and a lone one that has just gone would be an error. */
	while (ids->n < 2)
		strv_pushf(ids, "%u", decoy_none());
}

/* One run, unless the ids are too many for one argument. */
static int run_with_ids(struct query *query, const struct strv *ids, struct err *err)
{
	int status = 0;

	for (size_t i = 0; i < ids->n && status == 0;) {
		auto_strv struct strv more = { 0 };

		if (i)
			strv_push(&more, "--noheader");
		strv_take(&more, job_ids_option(ids, &i));
		status = query_run(query, &more, err);
	}
	return status;
}

static int run_json(struct query *query, const struct strv *ids, struct jobs *jobs, struct err *err)
{
	auto_strv struct strv more = { 0 };
	auto_free char *list = strv_join(ids, ",");

	if (ids->n)
		strv_pushf(&more, "--jobs=%s", list);
	return output_run_json(query, &more, json_scope_queue, jobs, err);
}

/* --verbose counts the records that the client loaded, which are not all in scope. */
static void filter_verbose(struct buf *in, struct buf *out, bool last, void *context)
{
	struct query *query = context;
	auto_buf struct buf text = { 0 };
	const char *line, *count;

	rewrite_stream(&query->rewrite, in, &text, last);
	line = strstr(buf_str(&text), "last_update_time=");
	for (; line && (count = strstr(line, " records="));
	     line = strstr(text.data, "last_update_time=")) {
		count += strlen(" records=");
		buf_add(out, text.data, (size_t)(count - text.data));
		buf_addf(out, "%zu", query->rewrite.jobs->n);
		buf_consume(&text, (size_t)(count - text.data) + strspn(count, "0123456789"));
	}
	buf_add(out, buf_str(&text), text.len);
}

static void choose_filters(struct query *query)
{
	if (query->rewrite.decoys.n || query_value(query, "format", "SQUEUE_FORMAT") ||
	    query_value(query, "Format", "SQUEUE_FORMAT2") || query_find(query, "verbose"))
		output_rewrite(query);
	if (query_find(query, "verbose"))
		query->call.filter_out = filter_verbose;
}

static int run_unnamed(struct query *query, const struct jobs *jobs, struct err *err)
{
	auto_strv struct strv ids = { 0 };

	if (streq(query->request->client, "sprio")) {
		const char *variable = query_find(query, "long") ? NULL : "SPRIO_FORMAT";

		if (query_find(query, "weights"))
			return query_run(query, NULL, err);
		if (!clients_has_wrapper(query->policy, "sprio"))
			return rows_run(query, query_value(query, "format", variable), false, err);
		/* A wrapper may replace the format, and 24.05 to 25.11.2 take no list of ids. */
		if (SLURM_RELEASE >= 2405 && SLURM_RELEASE <= 2511) {
			err_set(err, "this site's sprio can show a sandbox only one job at a time");
			return err_remedy(err, "run sprio -j ID, or squeue -t PD -o '%%i %%Q'");
		}
	}
	list_scope(query, jobs, &ids);
	return run_with_ids(query, &ids, err);
}

/* The format that squeue would use for its jobs, or NULL where no tag can go before it. */
static const char *taggable_format(const struct query *query, bool *named)
{
	static const char *const other_reports[] = { "json", "only-job-state", "steps", "verbose" };
	const char *letters = query_value(query, "format", NULL);
	const char *names = query_value(query, "Format", NULL);
	bool is_long = query_find(query, "long");

	for (size_t i = 0; i < ARRAY_LEN(other_reports); i++)
		if (query_find(query, other_reports[i]))
			return NULL;
	if (!letters && query_find(query, "start")) {
		letters = DEFAULT_WITH_START;
	} else if (!letters && !names && !is_long) {
		letters = env_get(query->call.env.v, "SQUEUE_FORMAT");
		names = letters ? NULL : env_get(query->call.env.v, "SQUEUE_FORMAT2");
	}
	*named = !letters;
	if (letters)
		return names || is_long || strcasestr(letters, "%all") ? NULL : letters;
	if (names)
		return names;
	return is_long ? DEFAULT_LONG : DEFAULT_SHORT;
}

static int show_cluster(struct query *query, const char *cluster, size_t index, struct err *err)
{
	auto_free char *complaint =
		xasprintf("%s: error: Invalid job id: ", query->request->client);
	const char *named = list_value(query, "jobs");
	bool json = query_find(query, "json"), by_names = false;
	const char *format = NULL;
	auto_strv struct strv words = { 0 };
	auto_strv struct strv ids = { 0 };
	auto_jobs struct jobs jobs = { 0 };

	/* A wrapper may replace the format or rewrite the rows, and tags would not survive that. */
	if (named)
		job_ids_split(&words, named);
	else if (streq(query->request->client, "squeue") &&
		 !clients_has_wrapper(query->policy, "squeue"))
		format = taggable_format(query, &by_names);
	/* Tagged rows need the jobs only to expand the names of their files. */
	if ((!format || (by_names && strcasestr(format, "std"))) &&
	    jobs_load(&jobs, query->policy, cluster, json ? 0 : job_ids_common(&words), err) < 0)
		return query_load_failed("slurm_load_jobs error", err);
	rewrite_free(&query->rewrite);
	rewrite_use(&query->rewrite, &jobs);
	query->rewrite.expands = query_find(query, "expand-patterns");
	if (job_ids_scope(&ids, &words, &jobs, &query->rewrite.decoys, complaint, err) < 0)
		return -1;
	if (json)
		return run_json(query, &ids, &jobs, err);
	if (index && !query_find(query, "noheader"))
		request_printf(query->request, 1, "\n");
	if (format)
		return rows_run(query, format, by_names, err);
	choose_filters(query);
	return ids.n ? run_with_ids(query, &ids, err) : run_unnamed(query, &jobs, err);
}

static int show_clusters(struct query *query, struct err *err)
{
	return query_each_cluster(query, show_cluster, err);
}

static int pass_steps(struct query *query, struct err *err)
{
	const char *steps = list_value(query, "steps");

	/* The client shows only steps that are in both lists, so this one needs no scope. */
	if (steps && (strlen(steps) > QUERY_VALUE_MAX || text_has_control(steps)))
		return err_set(err, "the list of steps is too long, or holds a control character");
	if (query_find(query, "steps"))
		strv_pushf(&query->call.args, "--steps%s%s", steps ? "=" : "", steps ? steps : "");
	return 0;
}

/* Asked for one user's jobs, squeue first asks about the federation, which a plain one does not. */
static bool is_local(const struct query *query)
{
	static const char *const wider[][2] = {
		{ "federation", "SQUEUE_FEDERATION" },
		{ "sibling", "SQUEUE_SIB" },
		{ "jobs", "SQUEUE_SIBLING" },
		{ "users", "SQUEUE_USERS" },
		{ "me", NULL },
		{ "verbose", NULL },
	};

	for (size_t i = 0; i < ARRAY_LEN(wider); i++)
		if (query_find(query, wider[i][0]) || query_value(query, wider[i][0], wider[i][1]))
			return false;
	return !slurm_conf.fed_params || !strstr(slurm_conf.fed_params, "fed_display");
}

static int serve_queue(struct query *query, struct err *err)
{
	bool squeue = streq(query->request->client, "squeue");
	auto_free char *user = query_user(query, "users", squeue ? "SQUEUE_USERS" : NULL);

	if (check_operands(query, err) < 0 || pass_steps(query, err) < 0)
		return -1;
	/* It spares slurmctld the other users' jobs. sprio would add a column for it. */
	if (squeue ? !query_find(query, "only-job-state") : query_find(query, "users") != NULL)
		strv_pushf(&query->call.args, "--users=%s", user);
	if (squeue && is_local(query))
		strv_push(&query->call.args, "--local");
	return query_iterate(query, show_clusters, err);
}

int handle_squeue(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = squeue_options,
		.option_count = ARRAY_LEN(squeue_options),
		.variables = squeue_variables,
		.serve = serve_queue,
	};

	return query_serve(&client, request, err);
}

int handle_sprio(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sprio_options,
		.option_count = ARRAY_LEN(sprio_options),
		.variables = sprio_variables,
		.serve = serve_queue,
	};

	return query_serve(&client, request, err);
}
