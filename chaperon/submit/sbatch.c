/* sbatch: Slurm gets a script of ours, which ends with the user's as inert text. */
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/call/wrap.h"
#include "chaperon/submit/job.h"
#include "chaperon/submit/lookup.h"
#include "chaperon/submit/submit.h"

#define SCRIPT_MAX (8U << 20)		/* twice what Slurm takes by default */
#define FIRST_RELEASE_WITHOUT_ARGS 2302 /* in the Command field */

struct batch {
	struct job job;
	char *path; /* the user's script; NULL for stdin and --wrap */
	struct buf script;
	char *submitted; /* ours, in the ledger */
	struct buf said; /* on stdout, until the job's id is known */
	size_t said_read;
	bool accepted, declined;
};

static const struct strv *operands(const struct job *job)
{
	return &job->options.components[job->options.component_count - 1].command;
}

static int read_script(struct batch *batch, struct err *err)
{
	struct job *job = &batch->job;
	const char *wrap = submission_value(&job->options, 0, "wrap");
	const char *name = operands(job)->n ? operands(job)->v[0] : NULL;
	auto_free char *cwd = job_work_dir(job, 0);

	if (wrap) {
		buf_addf(&batch->script,
			 "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n%s\n", wrap);
		return 0;
	}
	if (name && name[0] != '.' && name[0] != '/')
		batch->path = lookup_program(job->request, name, cwd, true, F_OK);
	if (!batch->path)
		batch->path = xstrdup(name);
	if (request_read_file(job->request, batch->path, &batch->script, SCRIPT_MAX, err) == 0 ||
	    err->errnum == EISDIR)
		return 0;
	if (err->errnum == EFBIG) {
		err_set(err, "the script is larger than %u MiB", SCRIPT_MAX >> 20);
		return err_remedy(err, "keep its data in a file of its own");
	}
	if (name && err->errnum)
		return err_verbatim(err, 1, "sbatch: error: Unable to open file %s", batch->path);
	return -1;
}

static char *stream_name(const struct job *job, size_t index, const char *option)
{
	const char *name = submission_value(&job->options, index, option);

	return xstrdup(name && strcasecmp(name, "none") == 0 ? "/dev/null" : name);
}

static int fill_ticket(struct batch *batch, const struct strv *command, struct err *err)
{
	struct job *job = &batch->job;
	struct ticket_task *task;

	if (job_start_ticket(job, err) < 0)
		return -1;
	job->ticket.script = xstrdup(buf_str(&batch->script));
	job->ticket.submit_dir = xstrdup(job->request->cwd);
	task = &job->ticket.tasks[0];
	strv_extend(&task->argv, command->n ? command->v + 1 : NULL);
	task->stdio[STDIN_FILENO] = stream_name(job, 0, "input");
	task->stdio[STDOUT_FILENO] = stream_name(job, 0, "output");
	task->stdio[STDERR_FILENO] = stream_name(job, 0, "error");
	if (!task->stdio[STDOUT_FILENO])
		task->stdio[STDOUT_FILENO] =
			xstrdup(submission_find(&job->options, 0, "array") ? "slurm-%A_%a.out" :
									     "slurm-%j.out");
	if (!task->stdio[STDERR_FILENO])
		task->stdio[STDERR_FILENO] = xstrdup(task->stdio[STDOUT_FILENO]);
	if (lookup_check_log(job->request, task->cwd, task->stdio[STDOUT_FILENO], true, err) < 0)
		return -1;
	if (streq(task->stdio[STDERR_FILENO], task->stdio[STDOUT_FILENO]))
		return 0;
	return lookup_check_log(job->request, task->cwd, task->stdio[STDERR_FILENO], true, err);
}

/* What Slurm would show as the job's Command. */
static char *shown_command(const struct batch *batch)
{
	const struct ticket *ticket = &batch->job.ticket;
	auto_free char *args = strv_join(&ticket->tasks[0].argv, " ");

	if (!batch->path || !ticket->tasks[0].argv.n ||
	    ticket->release >= FIRST_RELEASE_WITHOUT_ARGS)
		return xstrdup(batch->path);
	return xasprintf("%s %s", batch->path, args);
}

static int add_entries(struct batch *batch, struct err *err)
{
	struct job *job = &batch->job;

	for (size_t index = 0; index < job->options.component_count; index++) {
		struct ledger_record record = { .command = shown_command(batch),
						.std_in = stream_name(job, index, "input"),
						.std_out = stream_name(job, index, "output"),
						.std_err = stream_name(job, index, "error") };

		if (job_add_entry(job, &record, err) < 0)
			return -1;
	}
	return job_reserve(job, err);
}

/* In a file name pattern, a "%" of the entry's own path must be doubled. */
static void add_stream(struct job *job, size_t index, const char *option, const char *name)
{
	auto_buf struct buf word = { 0 };

	buf_addf(&word, "--%s=", option);
	for (const char *byte = job->entries.v[index]; *byte; byte++)
		buf_add(&word, *byte == '%' ? "%%" : byte, *byte == '%' ? 2 : 1);
	strv_pushf(&job->call.args, "%s/%s", word.data, name);
}

static int build_call(struct job *job, struct err *err)
{
	const struct ticket_task *task = &job->ticket.tasks[0];

	for (size_t index = 0; index < job->options.component_count; index++) {
		if (job_emit(job, index, err) < 0)
			return -1;
		if (submission_find(&job->options, index, "input"))
			add_stream(job, index, "input", LEDGER_STDIN);
		add_stream(job, index, "output", LEDGER_STDOUT);
		if (submission_find(&job->options, index, "error"))
			add_stream(job, index, "error",
				   streq(task->stdio[STDOUT_FILENO], task->stdio[STDERR_FILENO]) ?
					   LEDGER_STDOUT :
					   LEDGER_STDERR);
	}
	return 0;
}

/*
 * With the plugin this script never runs. If it does, the plugin is missing: sjail-enter then only
 * puts that news in the user's log, and where it is missing too, the script says so itself.
 */
static int write_script(struct batch *batch, struct err *err)
{
	struct job *job = &batch->job;
	auto_buf struct buf enter = { 0 };
	auto_buf struct buf text = { 0 };

	text_shell_quote(&enter, ENTER_PATH);
	buf_add_str(&text, "#!/bin/sh\n");
	if (submission_emit_directives(&job->options, &text, err) < 0)
		return -1;
	if (job->ticket.needs_plugin)
		buf_addf(&text, "[ -x %s ] || { " INERT_COMMAND "; }\n", enter.data);
	buf_addf(&text, "exec %s \"$0\"\nexit 125", enter.data);
	job->ticket.entry = xstrdup(job->entries.v[0]);
	job_seal_ticket(job);
	ticket_to_env(&job->ticket, &job->call.env);
	ticket_to_script(&job->ticket, &text);
	batch->submitted = path_join(job->entries.v[0], LEDGER_SCRIPT);
	strv_push(&job->call.args, batch->submitted);
	if (file_replace(AT_FDCWD, batch->submitted, text.data, text.len, 0600) < 0) {
		err_errno(err, "cannot write to the ledger in %s", job->request->policy->state_dir);
		return err_remedy(err, "free some space there, or set state_dir");
	}
	return 0;
}

static void watch_output(struct buf *in, struct buf *out, bool last, void *context)
{
	struct batch *batch = context;
	auto_free char *id = NULL;

	(void)last;
	if (!batch->accepted) {
		buf_add(&batch->said, buf_str(in), in->len);
		id = wrap_find_job_id(batch->job.request, batch->job.entries.v[0], &batch->said,
				      &batch->said_read);
	}
	if (id) {
		batch->accepted = true;
		json_add_text(batch->job.request->audit, "job", id);
		json_add_text(batch->job.request->audit, "entry",
			      path_base(batch->job.entries.v[0]));
		unlink(batch->submitted);
	}
	buf_add(out, in->data, in->len);
	buf_consume(in, in->len);
}

/* After a failure to communicate, the job may exist all the same, and needs its entry. */
static void watch_errors(struct buf *in, struct buf *out, bool last, void *context)
{
	static const char *const unsure[] = { "*timed out*",	"*Zero Bytes*",
					      "*ommunication*", "*Unexpected*",
					      "*onnection*",	"*failure)*",
					      "*onger found*",	NULL };
	struct batch *batch = context;

	(void)last;
	if (strstr(buf_str(in), "error: "))
		batch->declined = !text_matches(buf_str(in), unsure);
	buf_add(out, in->data, in->len);
	buf_consume(in, in->len);
}

static int submit(struct batch *batch, struct err *err)
{
	struct job *job = &batch->job;
	auto_strv struct strv command = { 0 };
	const char *name;
	int status;

	if (job_only_informs(job, &status, err))
		return status;
	strv_extend(&command, operands(job)->v);
	if (read_script(batch, err) < 0 ||
	    submission_parse_script(&job->options, batch->path, &batch->script, err) < 0 ||
	    job_read_options(job, err) < 0)
		return -1;
	name = submission_find(&job->options, 0, "wrap") ? "wrap" : "sbatch";
	if (job_default_name(job, batch->path ? path_base(batch->path) : name, err) < 0 ||
	    fill_ticket(batch, &command, err) < 0 || add_entries(batch, err) < 0 ||
	    build_call(job, err) < 0 || write_script(batch, err) < 0)
		return -1;
	job->call.filter_out = watch_output;
	job->call.filter_err = watch_errors;
	job->call.context = batch;
	status = job_run(job, err);
	if (!batch->accepted)
		unlink(batch->submitted);
	/* With both, sbatch is silent about a job that it has submitted, and may fail later. */
	if (status > 0 && WIFEXITED(status) && batch->declined && !batch->accepted &&
	    !(submission_find(&job->options, 0, "wait") &&
	      submission_find(&job->options, 0, "quiet")))
		job->rejected = true;
	return status;
}

int handle_sbatch(struct request *request, struct err *err)
{
	struct batch batch = { 0 };
	int status =
		job_begin(&batch.job, request, CLIENT_SBATCH, err) < 0 ? -1 : submit(&batch, err);

	if (status < 0)
		submission_exit_error(request->env.v, err);
	job_end(&batch.job);
	free(batch.path);
	free(batch.submitted);
	buf_free(&batch.script);
	buf_free(&batch.said);
	return status;
}
