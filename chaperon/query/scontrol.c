/* scontrol: its grammar, and the commands that only read. */
#include "chaperon/query/scontrol.h"

#include <errno.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/batch_script.h"
#include "chaperon/query/keyword.h"
#include "chaperon/query/query.h"
#include "chaperon/query/report_filter.h"

#define HOST_FILE_MAX QUERY_VALUE_MAX

static const struct query_option options[] = {
	{ AUTOCOMPLETE_ROW },
	{ FLAG("all", 'a') },
	{ CLUSTERS_ROW },
	{ FLAG("details", 'd') },
	{ FLAG("federation", 0) },
	{ FLAG("future", 'F') },
	{ ALONE("help", 'h'), .also = { "usage" } },
	{ FLAG("hide", 0) },
	{ FLAG("local", 0) },
	{ FLAG("oneliner", 'o') },
	{ FLAG("quiet", 'Q') },
	{ FLAG("sibling", 0) },
	{ VALUE("uid", 'u'), .refusal = "commands always run as you", .remedy = "leave it out" },
	{ FLAG("verbose", 'v') },
	{ ALONE("version", 'V') },
	{ DATA_ROW("json"), .since = 2302 },
	{ DATA_ROW("yaml"), .since = 2302 },
};

static const char *const variables[] = { "SCONTROL_ALL",
					 "SCONTROL_FEDERATION",
					 "SCONTROL_FUTURE",
					 "SCONTROL_LOCAL",
					 "SCONTROL_SIB",
					 "SCONTROL_SIBLING",
					 NULL };

#define OTHERS "it tells of other people and their jobs"
#define HOST_PIDS "the host's processes are not the sandbox's"
#define ADMIN "it is for administrators"

struct keyword {
	const char *name;
	size_t least;
	command_handler *handler; /* NULL: refused */
	const char *refusal, *remedy;
};

static void start_words(const struct command *command, const struct strv *words, struct strv *all)
{
	strv_push(all, "--");
	strv_split(all, command->name, " ");
	if (words)
		strv_extend(all, words->v);
}

int command_run(const struct command *command, const struct strv *words, struct err *err)
{
	auto_strv struct strv all = { 0 };

	start_words(command, words, &all);
	return query_run(command->query, &all, err);
}

/* Copies the arguments, which name no job and no file. */
static int plain_words(const struct command *command, struct strv *words, struct err *err)
{
	for (size_t i = 0; i < command->count; i++) {
		if (!is_node_list(command->args[i])) {
			err_set(err,
				"an argument of `%s` is too long, or holds a \"/\" or a control "
				"character",
				command->name);
			return err_remedy(err, "give names, not files");
		}
		strv_push(words, command->args[i]);
	}
	return 0;
}

static int plain(const struct command *command, struct err *err)
{
	auto_strv struct strv words = { 0 };

	if (plain_words(command, &words, err) < 0)
		return -1;
	return command_run(command, &words, err);
}

static int refuse_yaml(const struct command *command, struct err *err)
{
	if (!query_find(command->query, "yaml"))
		return 0;
	err_set(err,
		"--yaml is refused with `%s`: its output cannot be limited to what is in scope",
		command->name);
	return err_remedy(err, "use --json, which YAML parsers also read");
}

static int show_hostnames(const struct command *command, struct err *err)
{
	char *inherited = (char *)env_get(command->query->request->env.v, "SLURM_NODELIST");
	struct command given = *command;

	if (!command->count && inherited) {
		given.args = &inherited;
		given.count = 1;
	}
	return plain(&given, err);
}

static int show_hostlist(const struct command *command, struct err *err)
{
	const char *name = command->count == 1 ? command->args[0] : "";
	auto_buf struct buf file = { 0 };
	auto_strv struct strv hosts = { 0 };
	auto_free char *list = NULL;
	struct command given = *command;

	if (name[0] != '/' && !streq(name, "-"))
		return plain(command, err);
	if (request_read_file(command->query->request, name[0] == '/' ? name : NULL, &file,
			      HOST_FILE_MAX, err) < 0)
		return err->errnum == EFBIG ? -1 : err_verbatim(err, 1, "Can not open %s", name);
	strv_split(&hosts, buf_str(&file), "\n");
	list = strv_join(&hosts, ",");
	if (streq(list, "-"))
		return err_set(err, "%s is not a list of hosts", name);
	given.args = &list;
	return plain(&given, err);
}

static bool scope_reservations(struct json_object *root, void *policy)
{
	struct json_object *all = json_get(root, "reservations", json_type_array);

	for (size_t i = 0; all && i < json_object_array_length(all); i++) {
		struct json_object *one = json_object_array_get_idx(all, i);
		const char *users = json_get_str(one, "users");
		auto_free char *kept = report_filter_users(policy, users ? users : "");

		if (json_object_is_type(one, json_type_object))
			json_add_str(one, "users", kept);
	}
	return all;
}

static int show_reservations(const struct command *command, struct err *err)
{
	struct query *query = command->query;
	auto_strv struct strv words = { 0 };
	auto_strv struct strv all = { 0 };
	auto_buf struct buf text = { 0 };
	int status;

	if (refuse_yaml(command, err) < 0 || plain_words(command, &words, err) < 0)
		return -1;
	start_words(command, &words, &all);
	if (query_find(query, "json"))
		return output_run_json(query, &all, scope_reservations, (void *)query->policy, err);
	status = output_run_held(query, &all, err);
	if (status < 0)
		return -1;
	report_filter_reservations(query->policy, buf_str(&query->held), &text);
	output_write(query, &text);
	return status;
}

/* scontrol takes one id or none, and a request for each job would burden slurmctld. */
static int show_every_record(const struct command *command, const struct jobs *jobs,
			     const struct strv *words, struct err *err)
{
	struct query *query = command->query;
	bool steps = streq(command->name, "show steps");
	auto_buf struct buf kept = { 0 };
	auto_buf struct buf text = { 0 };
	int status = output_run_held(query, words, err);

	if (status < 0)
		return -1;
	if (!report_filter_records(jobs, steps ? "StepId=" : "JobId=", buf_str(&query->held),
				   &kept) &&
	    status == 0 && !query_find(query, "quiet") && starts_with(command->name, "show"))
		buf_addf(&kept, "No %s in the system\n", steps ? "job steps" : "jobs");
	rewrite_text(&query->rewrite, buf_str(&kept), kept.len, &text);
	output_write(query, &text);
	return status;
}

/* To libslurm, job 0 is all of them. */
static bool means_every_job(const struct command *command)
{
	const char *id = command->count ? command->args[0] : "";

	return streq(command->name, "show jobs") && id[0] && !id[strspn(id, "0")];
}

/* For the commands that take the id of one job, or none for all of them. */
static int show_records(const struct command *command, struct err *err)
{
	struct query *query = command->query;
	bool lists = streq(command->name, "show jobs") || streq(command->name, "show steps");
	auto_strv struct strv words = { 0 };
	auto_strv struct strv ids = { 0 };
	auto_strv struct strv all = { 0 };
	auto_jobs struct jobs jobs = { 0 };

	if (refuse_yaml(command, err) < 0)
		return -1;
	if (command->count > 1)
		return err_verbatim(err, 1, "too many arguments for keyword:%.*s",
				    (int)strcspn(command->name, " "), command->name);
	if (!command->count && !lists && !streq(command->name, "completing"))
		return err_verbatim(err, 1, "too few arguments for keyword:%s", command->name);
	if (!means_every_job(command))
		strv_extend(&words, command->args);
	if (jobs_load(&jobs, query->policy, command->cluster, job_ids_common(&words), err) < 0)
		return query_load_failed("slurm_load_jobs error", err);
	if (job_ids_scope(&ids, &words, &jobs, &query->rewrite.decoys, "", err) < 0 || ids.n > 1)
		return err_verbatim(err, 1, "scontrol_print_job error: %s",
				    slurm_strerror(ESLURM_INVALID_JOB_ID));
	rewrite_use(&query->rewrite, &jobs);
	query->rewrite.expands = true;
	start_words(command, &ids, &all);
	if (lists && query_find(query, "json"))
		return output_run_json(query, &all, json_scope_queue, &jobs, err);
	if (!ids.n)
		return show_every_record(command, &jobs, &all, err);
	output_rewrite(query);
	return query_run(query, &all, err);
}

/* Both tables are in scontrol's own order, which decides what a short prefix means. */
static const struct keyword entities[] = {
	{ "aliases", 1, plain, NULL, NULL },
	{ "bbstat", 2, NULL, "it runs a site's program", "run it from an ordinary shell" },
	{ "dwstat", 2, NULL, "it runs a site's program", "run it from an ordinary shell" },
	{ "burstbuffer", 2, NULL, OTHERS, "run it from an ordinary shell" },
	{ "assoc_mgr", 2, NULL, OTHERS, "use sshare, or `sacctmgr show associations`" },
	{ "cache", 2, NULL, OTHERS, "use sshare, or `sacctmgr show associations`" },
	{ "config", 1, plain, NULL, NULL },
	{ "daemons", 1, plain, NULL, NULL },
	{ "Federations", 1, plain, NULL, NULL },
	{ "FrontendName", 1, plain, NULL, NULL },
	{ "hostnames", 5, show_hostnames, NULL, NULL },
	{ "hostlist", 5, show_hostlist, NULL, NULL },
	{ "hostlistsorted", 9, show_hostlist, NULL, NULL },
	{ "jobs", 1, show_records, NULL, NULL },
	{ "jobid", 1, show_records, NULL, NULL },
	{ "licenses", 2, plain, NULL, NULL },
	{ "nodes", 1, plain, NULL, NULL },
	{ "partitions", 2, plain, NULL, NULL },
	{ "partitionname", 2, plain, NULL, NULL },
	{ "reservations", 1, show_reservations, NULL, NULL },
	{ "reservationname", 1, show_reservations, NULL, NULL },
#if SLURM_RELEASE >= 2605
	{ "resources", 4, show_records, NULL, NULL },
	{ "topoconf", 5, plain, NULL, NULL },
#endif
	{ "slurmd", 2, NULL, OTHERS, "use `scontrol show node`" },
	{ "steps", 2, show_records, NULL, NULL },
	{ "topology", 1, plain, NULL, NULL },
	{ 0 },
};

static int call(const struct keyword *keyword, const struct command *command, struct err *err)
{
	if (keyword->handler)
		return keyword->handler(command, err);
	err_set(err, "`%s` is refused: %s", command->name, keyword->refusal);
	return err_remedy(err, "%s",
			  keyword->remedy ? keyword->remedy : "run it from an ordinary shell");
}

static int show(const struct command *command, struct err *err)
{
	const char *word = command->count ? command->args[0] : "";
	size_t len = strcspn(word, "=");
	const struct keyword *entity = KEYWORD_FIND(entities, word, len);
	auto_strv struct strv args = { 0 };
	auto_free char *name = NULL;
	struct command shown = *command;

	if (!command->count)
		return err_verbatim(err, 1, "too few arguments for keyword:show");
	if (!entity)
		return err_verbatim(err, 1, "invalid entity:%s for keyword:show ", word);
	if (word[len])
		strv_push(&args, word + len + 1);
	else
		strv_extend(&args, command->args + 1);
	shown.name = name =
		xasprintf("show %s", streq(entity->name, "jobid") ? "jobs" : entity->name);
	shown.args = strv_array(&args);
	shown.count = args.n;
	return call(entity, &shown, err);
}

static const struct keyword commands[] = {
	{ "abort", 5, NULL, ADMIN, NULL },
	{ "cancel_reboot", 3, NULL, ADMIN, NULL },
	{ "completing", 2, show_records, NULL, NULL },
	{ "cluster", 2, NULL, "it is for the interactive prompt", "use --clusters" },
	{ "create", 2, NULL, ADMIN, NULL },
	{ "errnumstr", 2, plain, NULL, NULL },
	{ "errnostr", 2, plain, NULL, NULL },
	{ "getaddrs", 8, plain, NULL, NULL },
	{ "gethost", 7, NULL, "it asks another job's step", "use `scontrol show node`" },
	{ "hash_file", 15, NULL, "it reads a file outside the sandbox", NULL },
	{ "help", 2, plain, NULL, NULL },
	{ "pidinfo", 3, NULL, HOST_PIDS, "use $SLURM_JOB_ID" },
	{ "ping", 3, plain, NULL, NULL },
	{ "power", 2, NULL, ADMIN, NULL },
	{ "reboot_nodes", 3, NULL, ADMIN, NULL },
	{ "reconfigure", 3, NULL, ADMIN, NULL },
	{ "requeue", 3, control_requeue, NULL, NULL },
	{ "requeuehold", 11, control_requeue, NULL, NULL },
	{ "hold", 4, control_hold, NULL, NULL },
	{ "holdu", 5, control_hold, NULL, NULL },
	{ "uhold", 5, control_hold, NULL, NULL },
	{ "release", 3, control_hold, NULL, NULL },
	{ "suspend", 2, NULL, ADMIN, "use `scancel --signal=STOP`" },
	{ "resume", 3, NULL, ADMIN, "use `scancel --signal=CONT`" },
	{ "top", 3, NULL, "it also reorders your jobs outside the sandbox",
	  "use `scontrol update JobId=ID Nice=N`" },
	{ "token", 3, NULL, "a token would let the sandbox act as you", "use Slurm's commands" },
	{ "wait_job", 2, show_records, NULL, NULL },
	{ "setdebugflags", 9, NULL, ADMIN, NULL },
	{ "fsdampeningfactor", 3, NULL, ADMIN, NULL },
	{ "fairsharedampeningfactor", 3, NULL, ADMIN, NULL },
	{ "setdebug", 2, NULL, ADMIN, NULL },
	{ "schedloglevel", 3, NULL, ADMIN, NULL },
	{ "show", 3, show, NULL, NULL },
	{ "write", 5, batch_script_write, NULL, NULL },
	{ "takeover", 8, NULL, ADMIN, NULL },
	{ "shutdown", 8, NULL, ADMIN, NULL },
	{ "update", 1, control_update, NULL, NULL },
	{ "delete", 1, NULL, ADMIN, NULL },
	{ "version", 4, plain, NULL, NULL },
	{ "listpids", 1, NULL, HOST_PIDS, "use ps" },
	{ "listjobs", 1, NULL, OTHERS, "use squeue" },
	{ "liststeps", 1, NULL, OTHERS, "use `squeue --steps`" },
	{ "getent", 6, NULL, OTHERS, "use getent" },
	{ "notify", 1, control_notify, NULL, NULL },
	{ "callerid", 3, NULL, OTHERS, NULL },
	{ 0 },
};

static int serve(struct query *query, struct err *err)
{
	const char *word = query->operands.n ? query->operands.v[0] : "";
	const struct keyword *keyword = KEYWORD_FIND(commands, word, strlen(word));
	auto_strv struct strv clusters = { 0 };
	struct command command = { .query = query };

	if (!query->operands.n) {
		err_set(err, "the interactive prompt is not available in the sandbox");
		return err_remedy(err, "give one command at a time, as in `scontrol show job`");
	}
	if (!keyword)
		return err_verbatim(err, 1, "invalid keyword: %s", word);
	if (query_clusters(query, &clusters, err) < 0)
		return -1;
	if (clusters.n > 1)
		return err_verbatim(
			err, 1,
			"scontrol: fatal: Only one cluster can be used at a time with scontrol");
	if (clusters.n) {
		command.cluster = clusters.v[0];
		strv_pushf(&query->call.args, "--clusters=%s", command.cluster);
	}
	command.name = keyword->name;
	command.args = query->operands.v + 1;
	command.count = query->operands.n - 1;
	return call(keyword, &command, err);
}

int handle_scontrol(struct request *request, struct err *err)
{
	static const struct query_client client = {
		.options = options,
		.option_count = ARRAY_LEN(options),
		.variables = variables,
		.serve = serve,
	};

	return query_serve(&client, request, err);
}
