/*
 * Runs outside, on the jail's paths, and opens none of them: the shim runs the jail's own sbcast.
 * Slurm never gets the option, since slurmd would write the file outside the jail.
 */
#include "chaperon/submit/broadcast.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/submit/lookup.h"

/* Slurm's name has the step's number, which is not known yet. */
static char *destination(const struct job *job, const char *asked, const char *id)
{
	auto_free char *unique =
		text_random_hex(4); /* not the nonce: the jail must not learn that */
	auto_free char *name = NULL;

	if (asked && asked[0] && !ends_with(asked, "/"))
		name = xstrdup(asked);
	else
		name = xasprintf("%sslurm_bcast_%s.%s", asked ? asked : "", id, unique);
	return path_join(job->ticket.tasks[0].cwd, name);
}

static int run_sbcast(struct request *request, const char *id, const char *source, const char *dest,
		      struct err *err)
{
	auto_strv struct strv argv = { 0 };
	int status;

	strv_split(&argv, "sbcast --force --preserve --send-libs=no --jobid", " ");
	strv_push(&argv, id);
	strv_push(&argv, "--");
	strv_push(&argv, source);
	strv_push(&argv, dest);
	if (request_start_command(request, "sbcast", argv.v, strv_array(&request->env),
				  request->cwd, false, err) < 0)
		return -1;
	status = request_wait_command(request, err);
	if (status <= 0)
		return status;
	err_set(err, "--bcast could not copy %s to %s", source, dest);
	return err_remedy(err, "name a place that the jail can write, as in --bcast=/tmp/");
}

int broadcast_program(struct job *job, size_t index, struct err *err)
{
	const struct option_value *option = submission_find(&job->options, index, "bcast");
	const char *id = submission_value(&job->options, 0, "jobid");
	auto_free char *source = NULL;
	struct ticket_task *task;

	if (!option || submission_find(&job->options, 0, "test-only"))
		return 0;
	if (job->options.component_count > 1 || submission_find(&job->options, 0, "multi-prog")) {
		err_set(err, "--bcast is refused with --multi-prog or several components");
		return err_remedy(err, "copy each program with sbcast first");
	}
	if (!id) {
		err_set(err,
			"--bcast is refused outside a job: the copy is made by a step of its own");
		return err_remedy(err, "run this srun under salloc or sbatch");
	}
	task = &job->ticket.tasks[0];
	source = lookup_program(job->request, task->argv.v[0], task->cwd, true, R_OK);
	str_replace(&task->argv.v[0], destination(job, option->value, id));
	return run_sbcast(job->request, id, source ? source : job_command(job, 0)->v[0],
			  task->argv.v[0], err);
}
