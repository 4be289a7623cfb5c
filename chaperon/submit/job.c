#include "chaperon/submit/job.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/grammar/value.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/ids.h"
#include "chaperon/submit/broadcast.h"
#include "chaperon/submit/describe.h"
#include "chaperon/submit/export.h"
#include "chaperon/submit/lookup.h"
#include "chaperon/submit/submit.h"
#include "chaperon/submit/workdir_refusal.h"
#include "job/late_text.h"
#include "job/stop_mark.h"
#include "policy/clients.h"
#include "policy/helper_env.h"
#include "policy/state.h"

#define PROBE_TIMEOUT_MS 20000

/* Whether the site has the plugin, as an enum entry_mode; shared by the requests' processes. */
static int *site_entry;

/* Without grants, all of a jail's tickets hold one policy, so its text is made once. */
static const struct policy *frozen_from;
static struct json_object *frozen;

void submit_init(const struct policy *policy)
{
	void *page = mmap(NULL, sizeof(*site_entry), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	site_entry = page == MAP_FAILED ? NULL : page;
	frozen_from = policy;
	frozen = policy_freeze(policy);
	json_object_set_serializer(frozen, json_object_userdata_to_json_string,
				   xstrdup(json_text(frozen)), json_object_free_userdata);
}

static int open_log(const char *log, void *request)
{
	struct err ignored;

	return request_open(request, log, O_WRONLY | O_APPEND | O_NONBLOCK, &ignored);
}

void submit_complete_logs(struct request *request)
{
	late_text_deliver(request->policy, open_log, request);
}

/* Where the plugin is loaded, the real clients know its option. */
static bool uses_plugin(const struct policy *policy)
{
	int entry = site_entry ? __atomic_load_n(site_entry, __ATOMIC_RELAXED) : ENTRY_AUTO;
	auto_free char *path = clients_real_path(policy, "sbatch");
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;

	if (policy->slurm.entry != ENTRY_AUTO)
		return policy->slurm.entry == ENTRY_SPANK;
	if (entry != ENTRY_AUTO)
		return entry == ENTRY_SPANK;
	strv_split(&argv, "sbatch --sjail --version", " ");
	helper_env_make(&env, policy, environ);
	env_set(&env, TICKET_PLUGIN_VARIABLE, "0");
	entry = spawn_capture(&(struct spawn){ .path = path, .argv = argv.v, .env = env.v }, &out,
			      BUFSIZ, PROBE_TIMEOUT_MS, &err) == 0 ?
			ENTRY_SPANK :
			ENTRY_LAUNCHER;
	if (site_entry)
		__atomic_store_n(site_entry, entry, __ATOMIC_RELAXED);
	return entry == ENTRY_SPANK;
}

int job_begin(struct job *job, struct request *request, enum submit_client client, struct err *err)
{
	*job = (struct job){ .request = request, .rejected = true, .extras = CLIENT_EXTRAS_NONE };
	job->ticket.policy = request->policy == frozen_from ? json_object_get(frozen) :
							      policy_freeze(request->policy);
	job->extras.as_shim = true;
	job->call.name = request->client;
	job->call.extras = &job->extras;
	if (request->cwd[0] != '/') {
		err_set(err, "the current directory does not exist");
		return err_remedy(err, "change to one that does");
	}
	return submission_parse_args(&job->options, client, request->policy, request->args.v, err);
}

void job_end(struct job *job)
{
	if (job->reserved)
		budget_finish(job->request->policy, &job->entries, !job->rejected);
	strv_each(entry, &job->entries)
		if (job->rejected)
			ledger_remove(*entry);
	strv_free(&job->entries);
	submission_free(&job->options);
	ticket_free(&job->ticket);
	client_call_free(&job->call);
}

bool job_only_informs(struct job *job, int *status, struct err *err)
{
	static const char *const names[] = { "help", "usage", "version" };

	for (size_t index = 0; job->options.stopped && index < job->options.component_count;
	     index++)
		for (size_t i = 0; i < ARRAY_LEN(names); i++) {
			if (!submission_find(&job->options, index, names[i]))
				continue;
			strv_pushf(&job->call.args, "--%s", names[i]);
			*status = client_run(job->request, &job->call, err);
			return true;
		}
	return false;
}

static int read_node_file(struct job *job, size_t index, const char *from, const char *to,
			  const char *path, struct err *err)
{
	auto_free char *nodes = lookup_nodes(job->request, path, err);

	if (!nodes && err->verbatim && streq(from, "nodefile")) {
		auto_free char *cause = xstrdup(err->cause);

		return err_verbatim(err, 255, "%s\n%s: error: Invalid --nodefile node file", cause,
				    job->request->client);
	}
	if (!nodes)
		return -1;
	submission_unset(&job->options, index, from);
	return submission_set(&job->options, index, to, nodes, err);
}

static int read_node_files(struct job *job, size_t index, struct err *err)
{
	static const char *const lists[] = { "nodelist", "exclude" };
	const char *hostfile = env_get(job->request->env.v, "SLURM_HOSTFILE");
	const char *path = submission_value(&job->options, index, "nodefile");

	if (path && read_node_file(job, index, "nodefile", "nodelist", path, err) < 0)
		return -1;
	if (hostfile && !submission_find(&job->options, index, "nodelist") &&
	    (read_node_file(job, index, "nodelist", "nodelist", hostfile, err) < 0 ||
	     submission_set(&job->options, index, "distribution", "arbitrary", err) < 0))
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		path = submission_value(&job->options, index, lists[i]);
		if (path && strchr(path, '/') &&
		    read_node_file(job, index, lists[i], lists[i], path, err) < 0)
			return -1;
	}
	return 0;
}

int job_read_options(struct job *job, struct err *err)
{
	const char *mask = env_get(job->request->env.v, "SLURM_UMASK");

	if (submission_parse_env(&job->options, job->request->env.v, err) < 0)
		return -1;
	if (mask)
		job->request->umask = (mode_t)strtol(mask, NULL, 8) & 0777;
	mask = submission_value(&job->options, 0, "umask");
	if (mask)
		job->request->umask = (mode_t)strtol(mask, NULL, 0) & 0777;
	for (size_t index = 0; index < job->options.component_count; index++)
		if (read_node_files(job, index, err) < 0)
			return -1;
	return 0;
}

char *job_work_dir(const struct job *job, size_t index)
{
	const char *dir = submission_value(&job->options, index, "chdir");

	return dir ? path_join(job->request->cwd, dir) : xstrdup(job->request->cwd);
}

const struct strv *job_command(const struct job *job, size_t index)
{
	while (!job->options.components[index].command.n &&
	       index + 1 < job->options.component_count)
		index++;
	return &job->options.components[index].command;
}

int job_default_name(struct job *job, const char *name, struct err *err)
{
	for (size_t index = 0; index < job->options.component_count; index++)
		if (!submission_find(&job->options, index, "job-name") &&
		    submission_set(&job->options, index, "job-name", name, err) < 0)
			return -1;
	return 0;
}

int job_start_ticket(struct job *job, struct err *err)
{
	struct ticket *ticket = &job->ticket;

	ticket->nonce = text_random_hex(8);
	ticket->tmp_fs = xstrdup(site_tmp_fs());
	ticket->state_stamp = state_stamp(job->request->policy);
	ticket->release = job->options.release;
	ticket->quiet = getenv(HELPER_QUIET_VARIABLE);
	ticket->needs_plugin = uses_plugin(job->request->policy);
	for (size_t index = 0; index < job->options.component_count; index++) {
		struct ticket_task *task = ARRAY_PUSH(ticket->tasks, ticket->task_count);
		const char *mode = submission_value(&job->options, index, "open-mode");

		task->cwd = job_work_dir(job, index);
		task->append = mode ? mode[0] == 'a' || mode[0] == 'A' : site_file_append();
		if (export_env(job, index, &task->env, err) < 0)
			return -1;
	}
	return 0;
}

void job_seal_ticket(struct job *job)
{
	/* Slurm removes these where a step has no GPU, which shows only if it was given them. */
	static const char *const devices[] = { "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
					       "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
					       "SLURM_GPUS_ON_NODE",   "SLURM_JOB_GPUS",
					       "SLURM_STEP_GPUS" };

	for (size_t i = 0; i < ARRAY_LEN(devices); i++)
		if (env_get(job->request->env.v, devices[i]) &&
		    !env_get(job->call.env.v, devices[i]))
			env_set(&job->call.env, devices[i], "-1");
	env_set(&job->call.env, TICKET_PLUGIN_VARIABLE, job->ticket.needs_plugin ? "1" : "0");
	env_set(&job->call.env, TICKET_KEPT_PLUGIN_VARIABLE, job->ticket.needs_plugin ? "1" : "0");
	client_env(&job->ticket.baseline, job->request, &job->call);
}

int job_add_entry(struct job *job, struct ledger_record *record, struct err *err)
{
	const char *cluster = submission_value(&job->options, job->entries.n, "clusters");
	auto_free char *args = strv_join(&job->request->args, " ");
	char *entry;

	if (stop_mark_check(job->request->policy, err) < 0) {
		ledger_record_free(record);
		return -1;
	}
	record->client = xstrdup(job->request->client);
	record->submit_line = xasprintf("%s%s%s", record->client, args[0] ? " " : "", args);
	record->work_dir = job_work_dir(job, job->entries.n);
	record->cluster = xstrdup(cluster ? cluster : site_cluster_name());
	record->time = time(NULL);
	entry = ledger_add(job->request->policy, record, err);
	ledger_record_free(record);
	if (!entry)
		return -1;
	strv_take(&job->entries, entry);
	job->call.cwd = job->entries.v[0];
	return 0;
}

int job_add_command(struct job *job, const char *shown, const char *program, struct err *err)
{
	auto_free char *link = NULL;

	if (job_add_entry(job, &(struct ledger_record){ .command = xstrdup(shown) }, err) < 0)
		return -1;
	link = path_join(job->entries.v[job->entries.n - 1], LEDGER_COMMAND);
	return symlink(program, link) < 0 ? err_errno(err, "cannot write to the ledger") : 0;
}

/* Makes each job out of scope that --dependency names one that does not exist. */
static int scope_dependencies(struct submission *submission, struct err *err)
{
	for (size_t i = 0; i < submission->component_count; i++) {
		const char *asked = submission_value(submission, i, "dependency");
		auto_jobs struct jobs jobs = { 0 };
		auto_free char *scoped = NULL;

		if (!asked || !strpbrk(asked, "123456789"))
			continue;
		if (job_ids_load(&jobs, submission->policy,
				 submission_value(submission, i, "clusters"), NULL, asked, err) < 0)
			return -1;
		scoped = job_dependency_scope(asked, &jobs);
		if (!streq(scoped, asked) &&
		    submission_set(submission, i, "dependency", scoped, err) < 0)
			return -1;
	}
	return 0;
}

int job_reserve(struct job *job, struct err *err)
{
	if (scope_dependencies(&job->options, err) < 0)
		return -1;
	if (submission_find(&job->options, 0, "test-only"))
		return 0;
	json_add_text(job->request->audit, "entry", path_base(job->entries.v[0]));
	job->reserved = budget_reserve(job->request, &job->options, &job->entries, err) == 0;
	return job->reserved ? 0 : -1;
}

int job_emit(struct job *job, size_t index, struct err *err)
{
	struct strv *args = &job->call.args;
	const char *name = submission_value(&job->options, index, "job-name");

	if ((name && value_check_job_name(name, err) < 0) || broadcast_program(job, index, err) < 0)
		return -1;
	strv_push(args, index ? ":" : JAILED_JOB_MARK);
	if (submission_emit(&job->options, index, args, &job->call.env, err) < 0 ||
	    describe_component(job, index, err) < 0)
		return -1;
	/* salloc gives all components its own directory, and frees that if a later one names one.
	 */
	if (!index || job->options.client != CLIENT_SALLOC)
		strv_pushf(args, "--chdir=%s", job->entries.n ? job->entries.v[index] : "/");
	if (submission_find(&job->options, index, "open-mode"))
		strv_pushf(args, "--open-mode=%s",
			   job->ticket.tasks[index].append ? "append" : "truncate");
	return 0;
}

int job_run(struct job *job, struct err *err)
{
	int status = client_run(job->request, &job->call, err);

	if (job->entries.n)
		workdir_explain_refusal(job->request, &job->call, job->entries.v[0], status);
	/* Once the client may have run, only its handler can know that there is no job. */
	job->rejected = !job->request->audited || submission_find(&job->options, 0, "test-only");
	return status;
}
