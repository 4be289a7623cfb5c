/* The clients that describe the cluster and not its jobs: sinfo, sshare and sdiag. */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/output.h"
#include "chaperon/query/query.h"
#include "chaperon/query/report_filter.h"

static const struct query_option sinfo_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("all", 'a') },
	{ FLAG("dead", 'd') },
	{ FLAG("exact", 'e') },
	{ FLAG("federation", 0) },
	{ FLAG("future", 'F'), .since = 2302 },
	{ ALONE("help", 0) },
	{ ALONE("helpformat", 0), .since = 2405 },
	{ ALONE("helpFormat", 0), .since = 2405 },
	{ ALONE("helpstate", 0), .since = 2405 },
	{ FLAG("hide", 0) },
	{ VALUE("iterate", 'i'), .use = USE_OWN },
	{ FLAG("local", 0) },
	{ FLAG("long", 'l') },
	{ CLUSTERS_ROW },
	{ VALUE("nodes", 'n'), .valid = is_node_list },
	{ FLAG("noconvert", 0) },
	{ FLAG("noheader", 'h') },
	{ FLAG("Node", 'N') },
	{ VALUE("format", 'o'), .valid = is_format },
	{ VALUE("Format", 'O'), .valid = is_format },
	{ VALUE("partition", 'p') },
	{ FLAG("responding", 'r') },
	{ FLAG("list-reasons", 'R') },
	{ FLAG("summarize", 's') },
	{ VALUE("sort", 'S') },
	{ VALUE("states", 't') },
	{ FLAG("reservation", 'T') },
	{ ALONE("usage", 0) },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ DATA_ROW("json") },
	{ DATA_ROW("yaml") },
};

static const char *const sinfo_variables[] = { "SINFO_ALL",    "SINFO_FEDERATION",
					       "SINFO_FORMAT", "SINFO_FUTURE",
					       "SINFO_LOCAL",  "SINFO_PARTITION",
					       "SINFO_SORT",   NULL };

static int run_once(struct query *query, struct err *err)
{
	return query_run(query, NULL, err);
}

/* These three ignore operands, so none is passed on. */
static int serve_sinfo(struct query *query, struct err *err)
{
	if (query_pass_clusters(query, err) < 0)
		return -1;
	/* As data, a reservation comes with its users. */
	if (query_find(query, "reservation") &&
	    (query_find(query, "json") || query_find(query, "yaml"))) {
		err_set(err,
			"--reservation is refused with --json and --yaml: it names other people");
		return err_remedy(err, "use `scontrol show reservation`");
	}
	return query_iterate(query, run_once, err);
}

int handle_sinfo(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sinfo_options,
		.option_count = ARRAY_LEN(sinfo_options),
		.variables = sinfo_variables,
		.serve = serve_sinfo,
	};

	return query_serve(&client, request, err);
}

static const struct query_option sshare_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ VALUE("accounts", 'A'), .use = USE_OWN },
	{ FLAG("all", 'a'), .use = USE_OWN },
	{ ALONE("helpformat", 'e') },
	{ FLAG("long", 'l') },
	{ FLAG("partition", 'm') },
	{ CLUSTERS_ROW },
	{ FLAG("noheader", 'n'), .also_letter = 'h' },
	{ VALUE("format", 'o'), .valid = is_format },
	{ FLAG("parsable", 'p') },
	{ FLAG("parsable2", 'P') },
	{ VALUE("users", 'u'), .use = USE_OWN },
	{ FLAG("Users", 'U') },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ ALONE("help", 0) },
	{ ALONE("usage", 0) },
	{ DATA_ROW("json"), .since = 2311 },
	{ DATA_ROW("yaml"), .since = 2311 },
};

static bool is_asked_for(const struct query *query, const char *account)
{
	auto_strv struct strv asked = { 0 };

	for (size_t i = 0; i < query->given_count; i++)
		if (streq(query->given[i].row->name, "accounts"))
			strv_split(&asked, query->given[i].value, ",\"'");
	strv_each(name, &asked)
		if (strcasecmp(*name, account) == 0)
			return true;
	return !asked.n;
}

/* Other accounts are other people: a site often has one for each. */
static int show_shares(struct query *query, const char *cluster, size_t index, struct err *err)
{
	__attribute__((cleanup(client_call_free))) struct client_call call = { .name = "sshare" };
	bool mine = query_asks_for_me(query, "users", "all");
	auto_strv struct strv accounts = { 0 };
	auto_strv struct strv more = { 0 };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf option = { 0 };
	int status;

	(void)index;
	strv_split(&call.args, "--Users --noheader --parsable2 --format=Account", " ");
	strv_pushf(&call.args, "--users=%s", query->policy->user);
	if (cluster)
		strv_pushf(&call.args, "--clusters=%s", cluster);
	status = client_capture(query->request, &call, &text, err);
	if (status != 0)
		return status;
	strv_push(&accounts, "root");
	strv_split(&accounts, buf_str(&text), "\n");
	buf_add_str(&option, "--accounts=" NO_SUCH_NAME);
	strv_each(line, &accounts) {
		const char *account = *line + strspn(*line, " ");

		if (!starts_with(account, "CLUSTER: ") && is_asked_for(query, account))
			buf_addf(&option, ",%s", account);
	}
	strv_push(&more, buf_str(&option));
	strv_pushf(&more, "--users=%s", mine ? query->policy->user : NO_SUCH_NAME);
	return query_run(query, &more, err);
}

static int serve_sshare(struct query *query, struct err *err)
{
	return query_each_cluster(query, show_shares, err);
}

int handle_sshare(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sshare_options,
		.option_count = ARRAY_LEN(sshare_options),
		.serve = serve_sshare,
	};

	return query_serve(&client, request, err);
}

static const struct query_option sdiag_options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("all", 'a') },
	{ ALONE("help", 'h') },
	{ FLAG("reset", 'r'), .refusal = "it is for administrators", .remedy = "leave it out" },
	{ FLAG("sort-by-id", 'i') },
	{ CLUSTERS_ROW },
	{ FLAG("sort-by-time", 't') },
	{ FLAG("sort-by-time2", 'T') },
	{ FLAG("no-trunc", 0), .since = 2511 },
	{ ALONE("usage", 0) },
	{ ALONE("version", 'V') },
	{ DATA_ROW("json"), .since = 2302 },
	{ DATA_ROW("yaml"), .since = 2302, YAML_REFUSED },
};

static bool is_my_row(struct json_object *row, void *context)
{
	const struct policy *policy = context;
	const char *user = json_get_str(row, "user");

	return user && streq(user, policy->user);
}

static bool scope_statistics(struct json_object *root, void *policy)
{
	return json_keep(json_get(root, "statistics", json_type_object), "rpcs_by_user", is_my_row,
			 policy);
}

static int serve_sdiag(struct query *query, struct err *err)
{
	auto_buf struct buf text = { 0 };
	int status;

	if (query_pass_clusters(query, err) < 0)
		return -1;
	if (query_find(query, "json"))
		return output_run_json(query, NULL, scope_statistics, (void *)query->policy, err);
	status = output_run_held(query, NULL, err);
	if (status < 0)
		return -1;
	report_filter_statistics(query->policy, buf_str(&query->held), &text);
	output_write(query, &text);
	return status;
}

int handle_sdiag(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = sdiag_options,
		.option_count = ARRAY_LEN(sdiag_options),
		.serve = serve_sdiag,
	};

	return query_serve(&client, request, err);
}
