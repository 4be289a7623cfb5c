/* srun: Slurm launches sjail-enter, or an inert command, and the ticket travels in variables. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/slurm/allocation.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/jobs.h"
#include "chaperon/submit/lookup.h"
#include "chaperon/submit/scripts.h"
#include "chaperon/submit/step_output.h"
#include "chaperon/submit/submit.h"
#include "chaperon/wrapper/contract.h"
#include "job/multiprog.h"
#include "job/pattern.h"
#include "job/stop_mark.h"
#include "policy/clients.h"
#include "policy/helper_env.h"
#include "shims/protocol.h"

#define INERT_SHELL "/bin/sh"
/* Accounting keeps the command line, so what is said only if the plugin is missing is not on it. */
#define INERT_VARIABLE "SLURM_SJAIL_IF_NO_PLUGIN"

struct step {
	struct job job;
	struct step_output output;
	struct scripts scripts;
};

static const char *const stream_options[] = { "input", "output", "error" };

static int check_job_id(struct job *job, const struct option_value *id, struct err *err)
{
	const char *own = getenv("SLURM_JOB_ID");

	json_add_text(job->request->audit, "job", id->value);
	/* srun would look the id up there, where it is another job's. */
	for (size_t index = 0; index < job->options.component_count; index++) {
		const char *clusters = submission_value(&job->options, index, "clusters");

		if (!clusters || strcasecmp(clusters, site_cluster_name()) == 0)
			continue;
		err_set(err, "--clusters is refused in a step: it can join only a job on %s",
			site_cluster_name());
		return err_remedy(err, "leave the option out, and unset SLURM_CLUSTERS");
	}
	if (own && streq(own, id->value)) {
		job->ticket.nodes = xstrdup(getenv(HELPER_NODES_VARIABLE));
		return 0;
	}
	if (scope_may_join(job->request->policy, id->value, &job->ticket.nodes, err) == 0 ||
	    allocation_holds_jail(job->request->policy, id->value))
		/* Only a step's first node checks, and --stop leaves the user's own job running. */
		return stop_mark_check(job->request->policy, err);
	if (allocation_refuse_inherited(id->value, err) < 0 || err->errnum != ESRCH)
		return -1;
	return submission_no_such_job(id->value, err);
}

/* Every component runs in the first one's job, or every one in a new job. */
static int check_job_ids(struct job *job, struct err *err)
{
	const struct option_value *first = submission_find(&job->options, 0, "jobid");

	for (size_t index = 1; index < job->options.component_count; index++) {
		const struct option_value *id = submission_find(&job->options, index, "jobid");

		if (id && (!first || !streq(id->value, first->value))) {
			err_set(err, "--jobid is refused: it differs between components");
			return err_remedy(err, "give it once, for the first");
		}
	}
	return first ? check_job_id(job, first, err) : 0;
}

static int read_multi_prog(struct job *job, size_t index, const char *name, struct err *err)
{
	const struct option_value *asked = submission_find(&job->options, index, "ntasks");
	long tasks = asked ? strtol(asked->value, NULL, 10) : 0;
	auto_buf struct buf config = { 0 };
	auto_free char *count = NULL;

	if (request_read_file(job->request, name, &config, MULTIPROG_MAX, err) < 0)
		return err->errnum == EFBIG ?
			       err_verbatim(err, 1,
					    "srun: error: Multi_prog config file %s is too large",
					    name) :
			       err_verbatim(err, 1,
					    "srun: error: Could not open multi_prog config file %s",
					    name);
	if (multiprog_check(buf_str(&config), name, &tasks, err) < 0)
		return -1;
	job->ticket.tasks[index].multi_prog = buf_take(&config);
	count = xasprintf("%ld", tasks);
	return asked ? 0 : submission_set(&job->options, index, "ntasks", count, err);
}

/* Slurm would name the step, and a new job, after the command that it sees. */
static int name_step(struct job *job, size_t index, const char *command, struct err *err)
{
	const struct option_value *name = submission_find(&job->options, index, "job-name");
	bool in_job = submission_find(&job->options, 0, "jobid");

	if (name && (name->origin == FROM_ARGV || !in_job))
		return 0;
	job->ticket.tasks[index].keep_job_name = name != NULL;
	return submission_set(&job->options, index, "job-name", path_base(command), err);
}

static int fill_task(struct job *job, size_t index, struct err *err)
{
	struct ticket_task *task = &job->ticket.tasks[index];
	const struct strv *command = job_command(job, index);
	bool multi = submission_find(&job->options, index, "multi-prog");

	if (!command->n)
		return submission_find(&job->options, 0, "test-only") ?
			       0 :
			       err_fatal(err, "srun: fatal: No command given to execute.");
	if (multi && read_multi_prog(job, index, command->v[0], err) < 0)
		return -1;
	strv_extend(&task->argv, command->v + multi);
	task->prolog = xstrdup(submission_value(&job->options, index, "task-prolog"));
	task->epilog = xstrdup(submission_value(&job->options, index, "task-epilog"));
	task->label = submission_find(&job->options, index, "label");
	return name_step(job, index, command->v[0], err);
}

static const char *launched_program(const struct job *job)
{
	return job->ticket.needs_plugin ? INERT_SHELL : ENTER_PATH;
}

/* srun would make a component of each group, for which no entry stands and no budget is asked. */
static int refuse_groups(const struct job *job, struct err *err)
{
	for (size_t index = 0; index < job->options.component_count; index++) {
		if (!submission_find(&job->options, index, "het-group"))
			continue;
		err_set(err, "--het-group is refused outside a job: it names a job's components");
		return err_remedy(err, "separate the components of a new job with \":\"");
	}
	return 0;
}

static int add_entries(struct job *job, struct err *err)
{
	if (refuse_groups(job, err) < 0)
		return -1;
	job->ticket.submit_dir = xstrdup(job->request->cwd);
	for (size_t index = 0; index < job->options.component_count; index++)
		if (job_add_command(job, strv_array(job_command(job, index))[0],
				    launched_program(job), err) < 0)
			return -1;
	return job_reserve(job, err);
}

/* PMI2 lets a task make the real srun start another, with options of the task's choosing. */
static int choose_mpi(struct job *job, struct err *err)
{
	static const char *const harmless[] = { MPI_TYPES_WITHOUT_SPAWN, NULL };
	const char *type = submission_value(&job->options, 0, "mpi");

	if (type && !text_matches(type, harmless) && !streq(type, "pmi2")) {
		err_set(err,
			"--mpi=%s is refused: sjail does not know what it does outside the sandbox",
			type);
		return err_remedy(err, "use --mpi=pmix or --mpi=pmi2");
	}
	if (!type)
		type = site_mpi_default() ? site_mpi_default() : "none";
	job->extras.forbid_exec = !text_matches(type, harmless);
	/* As a variable, the default yields to the type that a site's wrapper chooses. */
	if (!submission_find(&job->options, 0, "mpi") &&
	    clients_has_wrapper(job->request->policy, "srun"))
		env_set(&job->call.env, "SLURM_MPI_TYPE", type);
	else if (submission_find(&job->options, 0, "mpi") || site_mpi_default())
		strv_pushf(&job->call.args, "--mpi=%s", type);
	if (starts_with(type, "pmix") && env_get(job->request->env.v, "SLURM_PMIX_TMPDIR"))
		request_printf(job->request, STDERR_FILENO,
			       "srun: sjail: SLURM_PMIX_TMPDIR is not handed to Slurm, which would "
			       "use that directory outside the sandbox\n");
	return 0;
}

/* The number that @option's value starts with, or 1. */
static unsigned long long count_of(const struct job *job, size_t index, const char *option)
{
	const char *value = submission_value(&job->options, index, option);
	long long count = value ? strtoll(value, NULL, 10) : 1;

	return count < 1 || count > INT32_MAX ? 1 : (unsigned long long)count;
}

static bool is_task_number(const struct job *job, size_t index, const char *name)
{
	unsigned long long number, tasks = count_of(job, index, "ntasks");

	if (!submission_find(&job->options, index, "ntasks"))
		tasks = count_of(job, index, "nodes") * count_of(job, index, "ntasks-per-node");
	return text_to_uint(name, INT32_MAX, &number) && number < tasks;
}

static int open_input(struct job *job, const char *pattern, struct err *err)
{
	auto_free char *name =
		pattern_file_name(pattern, job->request->env.v, false, job->options.release);

	job->extras.input = request_open(job->request, name, O_RDONLY, err);
	if (job->extras.input < 0 && err->errnum)
		return err_verbatim(err, 1, "srun: error: Could not open stdin file: %s",
				    strerror(err->errnum));
	return job->extras.input < 0 ? -1 : 0;
}

/* A name that is a keyword goes to Slurm, one for each task to the nodes, and others to the shim.
 */
static int route_stream(struct step *step, size_t index, int stream, struct err *err)
{
	struct job *job = &step->job;
	struct ticket_task *task = &job->ticket.tasks[index];
	const char *option = stream_options[stream];
	const char *name = submission_value(&job->options, index, option);
	auto_free char *asked = NULL;

	if (!name)
		return 0;
	if (strncasecmp(name, "all", 3) == 0 || name[0] == '-') {
		strv_pushf(&job->call.args, "--%s=all", option);
	} else if (strcasecmp(name, "none") == 0 || streq(name, "/dev/null")) {
		strv_pushf(&job->call.args, "--%s=none", option);
	} else if (is_task_number(job, index, name)) {
		strv_pushf(&job->call.args, "--%s=%s", option, name);
	} else if (pattern_uses(name, stream == STDIN_FILENO ? "tnNuAjJsxS" : "tnNu") ||
		   (stream == STDIN_FILENO && job->options.component_count > 1)) {
		task->stdio[stream] = xstrdup(name);
		if (stream == STDIN_FILENO)
			strv_push(&job->call.args, "--input=none");
		else if (lookup_check_log(job->request, task->cwd, name, false, err) < 0)
			return -1;
	} else if (stream == STDIN_FILENO) {
		return open_input(job, name, err);
	} else {
		asked = step_output_add(&step->output, name, err);
		if (!asked)
			return -1;
		strv_pushf(&job->call.args, "--%s=%s", option, asked);
	}
	return 0;
}

static int emit_component(struct step *step, size_t index, struct err *err)
{
	struct job *job = &step->job;
	struct ticket_task *task = &job->ticket.tasks[index];
	const struct option_value *id = submission_find(&job->options, 0, "jobid");
	struct strv *args = &job->call.args;

	if (job_emit(job, index, err) < 0 || (index == 0 && choose_mpi(job, err) < 0) ||
	    scripts_emit(&step->scripts, job, index, err) < 0)
		return -1;
	if (id && id->origin == FROM_ENV)
		env_set(&job->call.env, "SLURM_JOB_ID", id->value);
	else if (id)
		strv_pushf(args, "--jobid=%s", id->value);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (route_stream(step, index, stream, err) < 0)
			return -1;
	if (!submission_find(&job->options, index, "error"))
		task->stdio[STDERR_FILENO] = xstrdup(task->stdio[STDOUT_FILENO]);
	if (job->entries.n)
		strv_take(args, path_join(job->entries.v[index], LEDGER_COMMAND));
	else
		strv_push(args, launched_program(job));
	if (job->ticket.needs_plugin) {
		strv_push(args, "-c");
		strv_push(args, "eval \"$" INERT_VARIABLE "\"; exit 125");
		env_set(&job->call.env, INERT_VARIABLE, INERT_COMMAND);
	}
	strv_pushf(args, "%zu", index);
	return 0;
}

/* The real srun is not in the terminal's session, so it would read even from the background. */
static int relay_terminal(struct job *job, struct err *err)
{
	auto_fd int theirs = -1;
	int ends[2];

	if (job->extras.input >= 0 || submission_find(&job->options, 0, "pty") ||
	    submission_find(&job->options, 0, "input") ||
	    !isatty(job->request->stdio[STDIN_FILENO]))
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_errno(err, "cannot relay the terminal");
	job->extras.input = ends[0];
	theirs = ends[1];
	if (wire_send(job->request->socket, SHIM_RELAY, NULL, &theirs, 1) < 0)
		return err_errno(err, "cannot reach the shim");
	return 0;
}

static int prepare(struct step *step, struct err *err)
{
	struct job *job = &step->job;
	const char *mpi;

	if (job_read_options(job, err) < 0)
		return -1;
	mpi = submission_value(&job->options, 0, "mpi");
	if (mpi && streq(mpi, "list")) {
		strv_push(&job->call.args, "--mpi=list");
		return 0;
	}
	if (job_start_ticket(job, err) < 0)
		return -1;
	for (size_t index = 0; index < job->options.component_count; index++)
		if (fill_task(job, index, err) < 0)
			return -1;
	if (check_job_ids(job, err) < 0 ||
	    (!submission_find(&job->options, 0, "jobid") && add_entries(job, err) < 0))
		return -1;
	for (size_t index = 0; index < job->options.component_count; index++)
		if (emit_component(step, index, err) < 0)
			return -1;
	job_seal_ticket(job);
	ticket_to_env(&job->ticket, &job->call.env);
	job->call.pass_stdin = true;
	return 0;
}

static int launch(struct step *step, struct err *err)
{
	struct job *job = &step->job;
	int status;

	if (job_only_informs(job, &status, err))
		return status;
	if (prepare(step, err) < 0 || scripts_run_apart(job, "prolog", err) < 0 ||
	    relay_terminal(job, err) < 0)
		return -1;
	status = job_run(job, err);
	if (status < 0 || scripts_run_apart(job, "epilog", err) < 0)
		return -1;
	return status;
}

int handle_srun(struct request *request, struct err *err)
{
	struct step step = { .output.job = &step.job, .scripts.hook.job = &step.job };
	int status = job_begin(&step.job, request, CLIENT_SRUN, err) < 0 ? -1 : launch(&step, err);

	if (status < 0)
		submission_exit_error(request->env.v, err);
	hook_remove(&step.scripts.hook);
	step_output_free(&step.output);
	fd_release(&step.job.extras.input);
	job_end(&step.job);
	return status;
}
