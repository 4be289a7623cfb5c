#include "chaperon/query/options.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/scan.h"
#include "chaperon/slurm/cluster.h"

#define ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NODE_FILE_MAX (1U << 20)
#define NODE_NAMES_MAX (1 << 20)
#define PARSER_NAME_MAX 64

static bool made_of(const char *value, const char *bytes)
{
	return !value[strspn(value, bytes)];
}

bool is_text(const char *value)
{
	return strlen(value) <= QUERY_VALUE_MAX && !text_has_control(value);
}

/* The clients print a format's literal text, so tabs, newlines and colours are its own affair. */
bool is_format(const char *value)
{
	return strlen(value) <= QUERY_VALUE_MAX;
}

/* It becomes part of a plugin's file name. */
bool is_parser_name(const char *value)
{
	return strlen(value) <= PARSER_NAME_MAX && made_of(value, ALNUM "._+") &&
	       !strstr(value, "..");
}

/* Ranges multiply, and the client would expand "a[1-9999]b[1-9999]" in the host's memory. */
static bool is_modest(const char *list)
{
	int64_t total = 0, names = 1;

	for (; *list && total + names <= NODE_NAMES_MAX; list++) {
		if (*list == '[') {
			auto_free char *ranges = xstrndup(list + 1, strcspn(list + 1, "]"));
			int64_t count = task_list_count(ranges);

			names *= count < 1 ? 1 : MIN(count, NODE_NAMES_MAX + 1);
			list += strlen(ranges);
		} else if (*list == ',') {
			total += names;
			names = 1;
		}
	}
	return total + names <= NODE_NAMES_MAX;
}

bool is_node_list(const char *value)
{
	return is_text(value) && !strchr(value, '/') && is_modest(value);
}

bool is_anything(const char *value)
{
	(void)value;
	return true;
}

/* The C library opens the file that TZ names, so it must stay within the zone database. */
static bool is_zone(const char *value)
{
	value += *value == ':';
	return is_text(value) && *value != '/' && made_of(value, ALNUM "_+-/,:<>.") &&
	       !strstr(value, "..");
}

static int pass_variable(struct query *query, const char *name, struct err *err)
{
	const char *value = env_get(query->request->env.v, name);

	if (!value)
		return 0;
	if (!(strstr(name, "FORMAT") ? is_format(value) : is_text(value))) {
		err_set(err, "%s is too long, or holds a control character", name);
		return err_remedy(err, "unset %s", name);
	}
	env_set(&query->call.env, name, value);
	return 0;
}

static int pass_variables(struct query *query, const struct query_client *client, struct err *err)
{
	static const char *const shared[] = { "SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN", "COLUMNS",
					      NULL };
	const char *zone = env_get(query->request->env.v, "TZ");

	for (const char *const *name = shared; *name; name++)
		if (pass_variable(query, *name, err) < 0)
			return -1;
	for (const char *const *name = client->variables; name && *name; name++)
		if (pass_variable(query, *name, err) < 0)
			return -1;
	if (zone && is_zone(zone))
		env_set(&query->call.env, "TZ", zone);
	return 0;
}

void query_emit(const struct given_option *given, struct strv *args)
{
	if (!given->row->name)
		strv_pushf(args, "-%c", given->row->letter);
	else if (given->value)
		strv_pushf(args, "--%s=%s", given->row->name, given->value);
	else
		strv_pushf(args, "--%s", given->row->name);
}

static int take_option(const void *found, const char *value, void *context, struct err *err)
{
	const struct query_option *row = found;
	struct query *query = context;
	struct given_option *given;

	if (row->refusal) {
		err_set(err, "--%s is refused: %s", row->name, row->refusal);
		return err_remedy(err, "%s", row->remedy);
	}
	if (value && !(row->valid ? row->valid : is_text)(value)) {
		err_set(err,
			"--%s is refused: its value is too long, names a file, or holds a "
			"character that has no place there",
			row->name);
		return err_remedy(err, "see `%s --help`", query->request->client);
	}
	given = ARRAY_PUSH(query->given, query->given_count);
	*given = (struct given_option){ row, xstrdup(value) };
	if (row->use == USE_ALONE)
		strv_free(&query->call.args);
	if (row->use == USE_PASS || row->use == USE_ALONE)
		query_emit(given, &query->call.args);
	return row->use == USE_ALONE;
}

/* Returns 1 if an option of USE_ALONE ended the scan. */
static int parse(struct query *query, const struct query_client *client, struct err *err)
{
	const char *name = query->request->client;
	auto_free char *hint = xasprintf("Try \"%s --help\" for more information", name);
	auto_free struct scan_option *options = xcalloc(client->option_count * 4, sizeof(*options));
	struct scanner scanner = {
		.client = name,
		.options = options,
		.found = take_option,
		.context = query,
		.usage_hint = client->usage_hint ? client->usage_hint : hint,
		.usage_status = 1,
	};

	if (!*scanner.usage_hint)
		scanner.usage_hint = NULL;
	for (size_t i = 0; i < client->option_count; i++) {
		const struct query_option *row = &client->options[i];

		if (SLURM_RELEASE < row->since || (row->until && SLURM_RELEASE > row->until))
			continue;
		for (size_t j = 0; j < ARRAY_LEN(row->also) && row->also[j]; j++)
			options[scanner.count++] =
				(struct scan_option){ row->also[j], 0, row->has_arg, row };
		options[scanner.count++] =
			(struct scan_option){ row->name, row->letter, row->has_arg, row };
		if (row->also_letter)
			options[scanner.count++] =
				(struct scan_option){ NULL, row->also_letter, row->has_arg, row };
	}
	return scan_args(&scanner, strv_array(&query->request->args), &query->operands, err);
}

static void query_free(struct query *query)
{
	for (size_t i = 0; i < query->given_count; i++)
		free(query->given[i].value);
	free(query->given);
	strv_free(&query->operands);
	client_call_free(&query->call);
	rewrite_free(&query->rewrite);
	buf_free(&query->held);
}

int query_serve(const struct query_client *client, struct request *request, struct err *err)
{
	__attribute__((cleanup(query_free))) struct query query = {
		.request = request,
		.policy = request->policy,
		.call = { .name = request->client },
		.rewrite = { .policy = request->policy },
	};
	int parsed;

	query.call.context = &query;
	if (slurm_ready(err) < 0)
		return -1;
	parsed = parse(&query, client, err);
	if (parsed < 0)
		return -1;
	if (parsed > 0)
		return query_run(&query, NULL, err);
	if (pass_variables(&query, client, err) < 0)
		return -1;
	return client->serve(&query, err);
}

const struct given_option *query_find(const struct query *query, const char *name)
{
	for (size_t i = query->given_count; i-- > 0;)
		if (streq(query->given[i].row->name, name))
			return &query->given[i];
	return NULL;
}

const char *query_value(const struct query *query, const char *name, const char *variable)
{
	const struct given_option *given = query_find(query, name);

	if (given)
		return given->value;
	return variable ? env_get(query->request->env.v, variable) : NULL;
}

void query_ids(const struct query *query, const char *name, struct strv *words)
{
	for (size_t i = 0; i < query->given_count; i++)
		if (streq(query->given[i].row->name, name))
			job_ids_split(words, query->given[i].value);
}

bool users_include_me(const struct policy *policy, const char *users)
{
	auto_strv struct strv list = { 0 };
	auto_free char *uid = xasprintf("%u", policy->uid);

	strv_split(&list, users, ",\"'");
	return strv_has(&list, policy->user) || strv_has(&list, uid);
}

char *query_user(const struct query *query, const char *option, const char *variable)
{
	const struct given_option *me = query_find(query, "me");
	const struct given_option *named = query_find(query, option);
	const char *users = query_value(query, option, variable);

	if (!users || (me && (!named || me > named)) || users_include_me(query->policy, users))
		return xasprintf("%u", query->policy->uid);
	return xstrdup(query->policy->uid ? "0" : "nobody");
}

bool query_asks_for_me(const struct query *query, const char *option, const char *all)
{
	for (size_t i = 0; i < query->given_count; i++) {
		const struct given_option *given = &query->given[i];

		if (streq(given->row->name, option) &&
		    (streq(given->value, "-1") || users_include_me(query->policy, given->value)))
			return true;
	}
	return !query_find(query, option) || query_find(query, all);
}

static void add_cluster(struct strv *clusters, const char *name)
{
	if (!strv_has(clusters, name))
		strv_push(clusters, name);
}

int clusters_resolve(const struct policy *policy, const char *list, struct strv *clusters,
		     struct err *err)
{
	auto_strv struct strv allowed = { 0 };
	auto_strv struct strv names = { 0 };

	strv_push(&allowed, site_cluster_name());
	rules_each(cluster, &policy->slurm.clusters)
		strv_push(&allowed, cluster->value);
	strv_split(&names, list, ",");
	strv_each(name, &names) {
		bool all = strcasecmp(*name, "all") == 0 || streq(*name, "-1");
		bool known = false;

		strv_each(one, &allowed) {
			if (all || strcasecmp(*one, *name) == 0) {
				add_cluster(clusters, *one);
				known = true;
			}
		}
		if (!known) {
			err_set(err, "cluster %s is refused: policy allows only %s%s", *name,
				site_cluster_name(), allowed.n > 1 ? " and slurm.clusters" : "");
			return err_remedy(err, "add it to slurm.clusters in sjail's config");
		}
	}
	return 0;
}

int query_clusters(const struct query *query, struct strv *clusters, struct err *err)
{
	const char *list = query_value(query, "clusters", "SLURM_CLUSTERS");

	return list ? clusters_resolve(query->policy, list, clusters, err) : 0;
}

int query_pass_clusters(struct query *query, struct err *err)
{
	auto_strv struct strv clusters = { 0 };
	auto_free char *list = NULL;

	if (query_clusters(query, &clusters, err) < 0)
		return -1;
	list = strv_join(&clusters, ",");
	if (clusters.n)
		strv_pushf(&query->call.args, "--clusters=%s", list);
	return 0;
}

int query_pass_nodes(struct query *query, const char *name, struct err *err)
{
	const char *value = query_value(query, name, NULL);
	auto_buf struct buf file = { 0 };
	auto_strv struct strv lines = { 0 };
	auto_strv struct strv nodes = { 0 };
	auto_free char *list = NULL;

	if (!value)
		return 0;
	if (strchr(value, '/')) {
		if (request_read_file(query->request, value, &file, NODE_FILE_MAX, err) < 0)
			return -1;
		strv_split(&lines, buf_str(&file), "\n");
		strv_each(line, &lines) {
			(*line)[strcspn(*line, "#")] = '\0';
			strv_split(&nodes, *line, " \t\r");
		}
		value = list = strv_join(&nodes, ",");
		if (!nodes.n || !is_node_list(value))
			return err_set(err, "--%s names a file that is not a list of nodes", name);
	}
	strv_pushf(&query->call.args, "--%s=%s", name, value);
	return 0;
}

int query_run(struct query *query, const struct strv *more, struct err *err)
{
	size_t before = query->call.args.n;
	int status;

	if (more)
		strv_extend(&query->call.args, more->v);
	status = client_run(query->request, &query->call, err);
	while (query->call.args.n > before)
		strv_remove(&query->call.args, query->call.args.n - 1);
	return status;
}

int query_each_cluster(struct query *query,
		       int (*serve)(struct query *query, const char *cluster, size_t index,
				    struct err *err),
		       struct err *err)
{
	auto_strv struct strv clusters = { 0 };
	int worst = 0;

	if (query_clusters(query, &clusters, err) < 0)
		return -1;
	if (!clusters.n)
		return serve(query, NULL, 0, err);
	for (size_t i = 0; i < clusters.n; i++) {
		size_t at = query->call.args.n;
		int status;

		strv_pushf(&query->call.args, "--clusters=%s", clusters.v[i]);
		status = serve(query, clusters.v[i], i, err);
		strv_remove(&query->call.args, at);
		if (status < 0 || WIFSIGNALED(status))
			return status;
		worst = status > worst ? status : worst;
	}
	return worst;
}

int query_load_failed(const char *prefix, struct err *err)
{
	int error = err->errnum;

	return error ? err_verbatim(err, 1, "%s: %s", prefix, slurm_strerror(error)) : -1;
}
