/* salloc: the real one holds the allocation for a hook, and the shim runs the command. */
#include <errno.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/submit/hook.h"
#include "chaperon/submit/lookup.h"
#include "chaperon/submit/submit.h"

#define SIGNAL_NAME_MAX 16

static void find_command(struct strv *argv, const struct job *job)
{
	const char *step_options = site_interactive_step();

	strv_extend(argv, job->options.components[job->options.component_count - 1].command.v);
	if (argv->n)
		return;
	if (step_options) {
		strv_split(argv, "/bin/sh -c", " ");
		strv_pushf(argv, "srun %s", step_options);
	} else {
		strv_push(argv, job->request->policy->shell);
	}
}

static int start_command(struct hook *hook, char *const *env, struct err *err)
{
	struct job *job = hook->job;
	size_t last = job->options.component_count - 1;
	auto_free char *cwd = job_work_dir(job, last);
	auto_strv struct strv argv = { 0 };
	auto_free char *path = NULL;

	find_command(&argv, job);
	path = lookup_program(job->request, argv.v[0], cwd, false, X_OK);
	if (path)
		return request_start_command(job->request, path, argv.v, env, cwd, true, err);
	request_printf(job->request, STDERR_FILENO,
		       "salloc: error: _fork_command: Unable to find command \"%s\"\n", argv.v[0]);
	hook_release(hook, EXITED(1));
	return 0;
}

/* The real salloc sends the signal to the hook, which passes it on. */
static int emit_kill_command(struct job *job, size_t index, struct err *err)
{
	const struct option_value *option = submission_find(&job->options, index, "kill-command");
	const char *name = option ? option->value : NULL;

	if (name && (strlen(name) > SIGNAL_NAME_MAX || text_has_control(name)))
		return err_verbatim(err, 255,
				    "salloc: error: Invalid --kill-command specification");
	if (option)
		strv_pushf(&job->call.args, "--kill-command%s%s", name ? "=" : "",
			   name ? name : "");
	return 0;
}

static int allocate(struct job *job, struct hook *hook, struct err *err)
{
	auto_strv struct strv argv = { 0 };
	bool no_shell = false;
	int status;

	if (job_only_informs(job, &status, err))
		return status;
	if (job_read_options(job, err) < 0)
		return -1;
	find_command(&argv, job);
	for (size_t index = 0; index < job->options.component_count; index++) {
		auto_free char *cwd = job_work_dir(job, index);
		int cause = request_access(job->request, cwd, X_OK);

		if (cause != EISDIR)
			return err_verbatim(err, 1, "salloc: error: chdir(%s): %s", cwd,
					    strerror(cause ? cause : ENOTDIR));
		if (job_add_command(job, argv.v[0], CHAPERON_PATH, err) < 0)
			return -1;
		no_shell |= submission_find(&job->options, index, "no-shell") != NULL;
	}
	if (job_reserve(job, err) < 0)
		return -1;
	for (size_t index = 0; index < job->options.component_count; index++)
		if (job_emit(job, index, err) < 0 || emit_kill_command(job, index, err) < 0)
			return -1;
	strv_take(&job->call.args,
		  no_shell ? xstrdup("--no-shell") : path_join(job->entries.v[0], LEDGER_COMMAND));
	return hook_install(hook, err) < 0 ? -1 : job_run(job, err);
}

int handle_salloc(struct request *request, struct err *err)
{
	struct job job;
	struct hook hook = { .job = &job, .start = start_command };
	int status =
		job_begin(&job, request, CLIENT_SALLOC, err) < 0 ? -1 : allocate(&job, &hook, err);

	if (status < 0)
		submission_exit_error(request->env.v, err);
	hook_remove(&hook);
	job_end(&job);
	return status;
}
