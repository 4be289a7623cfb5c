/*
 * sacct, seff and sstat. Where sacct_rows.c cannot serve, accounting is asked first in a format of
 * ours, to learn whose the selected records are, and then as the user asked, for the ids that
 * passed.
 */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/call/history.h"
#include "chaperon/query/output.h"
#include "chaperon/query/query.h"
#include "chaperon/query/sacct_rows.h"

#define SHOWS_WRAPPER                                                     \
	.refusal = "Slurm holds only sjail's own script and environment", \
	.remedy = "read the script in your project"
#define READS_LOG \
	.refusal = "a completion log cannot be limited to the scope", .remedy = "leave it out"

static const struct query_option sacct_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("allusers", 'a'), .use = USE_OWN },
	{ VALUE("accounts", 'A'), .use = USE_SELECT },
	{ FLAG("allocations", 'X'), .also_letter = 't' },
	{ FLAG("array", 0), .since = 2302 },
	{ FLAG("brief", 'b') },
	{ FLAG("batch-script", 'B'), SHOWS_WRAPPER },
	{ FLAG("completion", 'c'), READS_LOG },
	{ VALUE("constraints", 'C'), .use = USE_SELECT },
	{ VALUE("delimiter", 0), .valid = is_format },
	{ FLAG("duplicates", 'D'), .use = USE_SELECT },
	{ FLAG("federation", 0), .use = USE_SELECT },
	{ ALONE("helpformat", 'e'), .also = { "help-fields" } },
	{ ALONE("helpreason", 0), .since = 2405 },
	{ ALONE("helpstate", 0), .since = 2405 },
	{ VALUE("endtime", 'E'), .use = USE_SELECT },
	{ FLAG("env-vars", 0), SHOWS_WRAPPER },
	{ FLAG("expand-patterns", 0), .since = 2405 },
	{ VALUE("file", 'f'), READS_LOG },
	{ VALUE("flags", 'F'), .use = USE_SELECT },
	{ VALUE("gid", 'g'), .use = USE_SELECT, .also = { "group" } },
	{ ALONE("help", 'h') },
	{ FLAG("local", 0), .use = USE_SELECT },
	{ VALUE("name", 0), .use = USE_SELECT },
	{ VALUE("nnodes", 'i'), .use = USE_SELECT },
	{ VALUE("ncpus", 'I'), .use = USE_SELECT },
	{ VALUE("jobs", 'j'), .use = USE_OWN, .valid = is_anything },
	{ VALUE("timelimit-min", 'k'), .use = USE_SELECT },
	{ VALUE("timelimit-max", 'K'), .use = USE_SELECT },
	{ FLAG("long", 'l') },
	{ FLAG("allclusters", 'L'), .use = USE_OWN },
	{ CLUSTERS_ROW },
	{ VALUE("nodelist", 'N'), .use = USE_SELECT, .valid = is_node_list },
	{ FLAG("noconvert", 0) },
	{ VALUE("units", 0) },
	{ FLAG("noheader", 'n') },
	{ VALUE("format", 'o'), .also = { "fields" }, .valid = is_format },
	{ FLAG("parsable", 'p') },
	{ FLAG("parsable2", 'P') },
	{ VALUE("qos", 'q'), .use = USE_SELECT },
	{ VALUE("partition", 'r'), .use = USE_SELECT },
	{ VALUE("reason", 'R'), .use = USE_SELECT },
	{ VALUE("state", 's'), .use = USE_SELECT },
	{ VALUE("starttime", 'S'), .use = USE_SELECT },
	{ FLAG("truncate", 'T'), .use = USE_SELECT },
	{ VALUE("user", 'u'), .use = USE_OWN, .also = { "uid" } },
	{ FLAG("use-local-uid", 0) },
	{ ALONE("usage", 'U') },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ VALUE("wckeys", 'W'), .use = USE_SELECT },
	{ MAYBE("whole-hetjob", 0), .use = USE_SELECT },
	{ VALUE("associations", 'x'), .use = USE_SELECT },
	{ DATA_ROW("json") },
	{ DATA_ROW("yaml"), YAML_REFUSED },
};

static const char *const sacct_variables[] = { "SACCT_FEDERATION", "SACCT_FORMAT", "SACCT_LOCAL",
					       NULL };

static int too_many_ids(struct err *err)
{
	err_set(err, "that selects more than %d jobs", JOB_IDS_MAX);
	return err_remedy(err, "ask for a shorter time with --starttime and --endtime");
}

/* The ids of every --jobs, rebuilt. */
static int named_ids(const struct query *query, struct strv *ids, struct err *err)
{
	auto_strv struct strv words = { 0 };

	query_ids(query, "jobs", &words);
	strv_each(word, &words) {
		struct job_ref ref;

		if (!job_ref_parse(&ref, *word))
			return job_ref_reject(*word, "sacct: fatal: Bad job/step specified: ", err);
		job_ids_add(ids, ref.id, ref.rest);
	}
	return ids->n > JOB_IDS_MAX ? too_many_ids(err) : 0;
}

/* sacct and sstat add up their lists. With no id at all, sacct would show every job. */
static void add_id_lists(struct strv *args, const struct strv *ids)
{
	for (size_t i = 0; i < ids->n;)
		strv_take(args, job_ids_option(ids, &i));
	if (!ids->n)
		strv_pushf(args, "--jobs=%u", decoy_none());
}

static int load_ids(struct history *history, struct query *query,
		    const struct client_call *selection, const struct strv *ids, bool submit_lines,
		    struct err *err)
{
	struct client_call call = { 0 };
	int status;

	strv_extend(&call.args, selection->args.v);
	strv_extend(&call.env, selection->env.v);
	add_id_lists(&call.args, ids);
	status = history_load(history, query->request, &call, submit_lines, err);
	client_call_free(&call);
	return status;
}

/* Turns a selection without ids into one with. Ids change sacct's defaults, so it pins them. */
static int find_ids(struct query *query, struct client_call *selection, struct strv *ids,
		    struct err *err)
{
	auto_history struct history history = { 0 };
	auto_jobs struct jobs jobs = { 0 };
	int status = history_load(&history, query->request, selection, false, err);

	if (status != 0)
		return status;
	jobs_adopt(&jobs, query->policy, history.v, history.n);
	for (size_t i = 0; i < jobs.n; i++) {
		const job_info_t *job = jobs.v[i];
		uint32_t id = job->array_job_id ? job->array_job_id : job->job_id;
		size_t position = 0;

		if (jobs_next(&jobs, id, &position) == job || job->het_job_id)
			strv_pushf(ids, "%u", id);
	}
	if (!query_find(query, "starttime"))
		strv_pushf(&selection->args, "--starttime=%s",
			   query_find(query, "state") ? "now" : "today");
	if (!query_find(query, "whole-hetjob"))
		strv_push(&selection->args, "--whole-hetjob=no");
	return ids->n > JOB_IDS_MAX ? too_many_ids(err) : 0;
}

static int build_selection(struct query *query, struct client_call *selection, struct err *err)
{
	auto_strv struct strv clusters = { 0 };
	auto_strv struct strv lists = { 0 };
	auto_free char *names = NULL;

	strv_extend(&selection->env, query->call.env.v);
	for (size_t i = 0; i < query->given_count; i++) {
		const struct given_option *given = &query->given[i];

		if (given->row->use == USE_SELECT)
			query_emit(given, &selection->args);
		else if (streq(given->row->name, "clusters"))
			strv_push(&lists, given->value);
		else if (streq(given->row->name, "allclusters"))
			strv_push(&lists, "all");
	}
	strv_each(list, &lists)
		if (clusters_resolve(query->policy, *list, &clusters, err) < 0)
			return -1;
	names = strv_join(&clusters, ",");
	if (clusters.n)
		strv_pushf(&selection->args, "--clusters=%s", names);
	strv_pushf(&selection->args, "--user=%u", query->policy->uid);
	return 0;
}

/* Could a format ask for one of the fields that hold a path? sacct takes any prefix. */
static bool wants_field(const struct query *query, const char *const *starts)
{
	auto_strv struct strv fields = { 0 };
	const char *inherited = env_get(query->call.env.v, "SACCT_FORMAT");

	if (inherited)
		strv_split(&fields, inherited, ", \t\n");
	for (size_t i = 0; i < query->given_count; i++)
		if (streq(query->given[i].row->name, "format"))
			strv_split(&fields, query->given[i].value, ", \t\n");
	strv_each(field, &fields)
		for (const char *const *start = starts; *start; start++)
			if (strncasecmp(*field, *start, strlen(*start)) == 0)
				return true;
	return query_find(query, "json");
}

static bool is_mine(struct json_object *job, void *context)
{
	const struct policy *policy = context;
	const char *user = json_get_str(job, "user");

	return user && streq(user, policy->user) &&
	       scope_has(policy, policy->uid, json_get_str(job, "working_directory"));
}

static bool scope_records(struct json_object *root, void *policy)
{
	return json_keep(root, "jobs", is_mine, policy);
}

static int report(struct query *query, const struct history *history, const struct strv *selection,
		  struct err *err)
{
	auto_jobs struct jobs jobs = { 0 };

	jobs_adopt(&jobs, query->policy, history->v, history->n);
	rewrite_use(&query->rewrite, &jobs);
	query->rewrite.expands = query_find(query, "expand-patterns");
	strv_each(line, &history->submit_lines)
		rewrite_submit_line(&query->rewrite, *line);
	if (query_find(query, "json"))
		return output_run_json(query, selection, scope_records, (void *)query->policy, err);
	output_rewrite(query);
	return query_run(query, selection, err);
}

static int serve_sacct(struct query *query, struct err *err)
{
	static const char *const lines[] = { "all", "submitl", NULL };
	static const char *const paths[] = { "all", "submitl", "std", NULL };
	__attribute__((cleanup(client_call_free))) struct client_call selection = { 0 };
	auto_history struct history history = { 0 };
	auto_strv struct strv ids = { 0 };
	bool submit_lines = wants_field(query, lines);
	int status = 0;

	if (query->operands.n)
		return err_verbatim(err, 1, "sacct: error: Unknown arguments:\nsacct: error:  %s",
				    query->operands.v[0]);
	if (named_ids(query, &ids, err) < 0 || build_selection(query, &selection, err) < 0)
		return -1;
	if (!query_asks_for_me(query, "user", "allusers")) {
		strv_free(&ids);
	} else if (query->policy->slurm.scope == SCOPE_USER) {
		/* --user is the whole of this scope. */
		if (ids.n)
			add_id_lists(&selection.args, &ids);
		if (wants_field(query, paths))
			status = history_load(&history, query->request, &selection, submit_lines,
					      err);
		return status ? status : report(query, &history, &selection.args, err);
	} else if (!ids.n) {
		status = wants_field(query, paths) ? SACCT_ROWS_UNSURE :
						     sacct_rows_show(query, &selection.args, err);
		if (status != SACCT_ROWS_UNSURE)
			return status;
		status = find_ids(query, &selection, &ids, err);
	}
	/* Ids are reused, so even those just found are checked by the very selection to be run. */
	if (status == 0 && ids.n)
		status = load_ids(&history, query, &selection, &ids, submit_lines, err);
	if (status != 0)
		return status;
	history_scope_ids(&history, query->policy, &ids);
	add_id_lists(&selection.args, &ids);
	return report(query, &history, &selection.args, err);
}

int handle_sacct(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sacct_options,
		.option_count = ARRAY_LEN(sacct_options),
		.variables = sacct_variables,
		.usage_hint = "",
		.serve = serve_sacct,
	};

	return query_serve(&client, request, err);
}

static const struct query_option seff_options[] = {
	{ ALONE(NULL, 'h') },
	{ ALONE(NULL, 'v') },
	{ FLAG(NULL, 'd') },
};

static int serve_seff(struct query *query, struct err *err)
{
	const struct client_call selection = { 0 };
	auto_history struct history history = { 0 };
	auto_strv struct strv ids = { 0 };
	struct job_ref ref;

	if (query->operands.n != 1) {
		strv_push(&ids, "-h");
		return query_run(query, &ids, err);
	}
	if (job_ref_parse(&ref, query->operands.v[0]) && !strchr(ref.rest, ',')) {
		int status;

		job_ids_add(&ids, ref.id, ref.rest);
		status = load_ids(&history, query, &selection, &ids, false, err);
		if (status != 0)
			return status;
		history_scope_ids(&history, query->policy, &ids);
	}
	if (!ids.n)
		strv_pushf(&ids, "%u", decoy_none());
	return query_run(query, &ids, err);
}

int handle_seff(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = seff_options,
		.option_count = ARRAY_LEN(seff_options),
		.usage_hint = "Try \"seff -h\" for more information",
		.serve = serve_seff,
	};

	return query_serve(&client, request, err);
}

static const struct query_option sstat_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("allsteps", 'a') },
	{ ALONE("helpformat", 'e') },
	{ ALONE("help", 'h') },
	{ VALUE("jobs", 'j'), .use = USE_OWN, .valid = is_anything },
	{ FLAG("noheader", 'n') },
	{ VALUE("format", 'o'), .also = { "fields" }, .valid = is_format },
	{ FLAG("noconvert", 0) },
	{ FLAG("pidformat", 'i') },
	{ FLAG("parsable", 'p') },
	{ FLAG("parsable2", 'P') },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
};

static int serve_sstat(struct query *query, struct err *err)
{
	auto_strv struct strv words = { 0 };
	auto_strv struct strv ids = { 0 };
	auto_jobs struct jobs jobs = { 0 };

	query_ids(query, "jobs", &words);
	if (query->operands.n)
		job_ids_split(&words, query->operands.v[0]);
	if (!words.n)
		return err_verbatim(err, 1, "sstat: error: You didn't give me any jobs to stat.");
	if (job_ids_load(&jobs, query->policy, NULL, &words, NULL, err) < 0)
		return query_load_failed("sstat: error", err);
	if (job_ids_scope(&ids, &words, &jobs, &query->rewrite.decoys,
			  "sstat: fatal: Bad job/step specified: ", err) < 0 ||
	    budget_request_ids(&jobs, ids.n, err) < 0)
		return -1;
	add_id_lists(&query->call.args, &ids);
	if (query->rewrite.decoys.n)
		output_rewrite(query);
	return query_run(query, NULL, err);
}

int handle_sstat(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sstat_options,
		.option_count = ARRAY_LEN(sstat_options),
		.usage_hint = "",
		.serve = serve_sstat,
	};

	return query_serve(&client, request, err);
}
