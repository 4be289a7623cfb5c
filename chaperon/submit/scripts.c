#include "chaperon/submit/scripts.h"

#include <errno.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "chaperon/slurm/cluster.h"

static const char *user_script(const struct job *job, const char *option)
{
	const char *script = submission_value(&job->options, 0, option);

	return script && script[0] && strcasecmp(script, "none") != 0 ? script : NULL;
}

/* Returns 1 if it started, 0 if it is passed over as srun would, or -1. */
static int start_inside(struct job *job, const char *script, char *const *env, struct err *err)
{
	auto_free char *path = path_join(job->request->cwd, script);
	int cause = request_access(job->request, path, R_OK | X_OK);
	auto_strv struct strv argv = { 0 };

	if (cause) {
		request_printf(job->request, STDERR_FILENO, "srun: Access denied for %s: %s\n",
			       script, strerror(cause));
		return 0;
	}
	strv_push(&argv, script);
	strv_extend(&argv, job->options.components[0].command.v);
	if (request_start_command(job->request, path, argv.v, env, job->request->cwd, false, err) <
	    0)
		return -1;
	return 1;
}

static int start_next(struct hook *hook, char *const *env, struct err *err)
{
	struct scripts *scripts = hook->context;
	const char *script = user_script(hook->job, scripts->prolog_due ? "prolog" : "epilog");
	int started = script ? start_inside(hook->job, script, env, err) : 0;

	scripts->prolog_due = false;
	if (started == 0)
		hook_release(hook, 0);
	return started < 0 ? -1 : 0;
}

int scripts_emit(struct scripts *scripts, struct job *job, size_t index, struct err *err)
{
	static const char *const options[] = { "prolog", "epilog" };
	bool hooked = false;

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		bool hook = !index && !job->extras.forbid_exec && user_script(job, options[i]);

		if (hook || job->extras.forbid_exec ||
		    submission_find(&job->options, 0, options[i]))
			strv_pushf(&job->call.args, "--%s=%s", options[i],
				   hook ? CHAPERON_PATH : "none");
		hooked |= hook;
	}
	if (!hooked)
		return 0;
	scripts->prolog_due = user_script(job, "prolog");
	scripts->hook = (struct hook){ .job = job, .start = start_next, .context = scripts };
	return hook_install(&scripts->hook, err);
}

static int run_site_script(struct job *job, const char *path, struct err *err)
{
	auto_strv struct strv argv = { 0 };
	const int fds[] = { -1, job->request->stdio[1], job->request->stdio[2] };
	pid_t pid;

	strv_push(&argv, path);
	pid = spawn_start(&(struct spawn){ .path = path,
					   .argv = argv.v,
					   .env = job->ticket.baseline.v,
					   .fds = fds,
					   .fd_count = ARRAY_LEN(fds) },
			  err);
	return pid < 0 ? -1 : spawn_wait(pid);
}

int scripts_run_apart(struct job *job, const char *option, struct err *err)
{
	const char *site = streq(option, "prolog") ? site_srun_prolog() : site_srun_epilog();
	const char *script = user_script(job, option);
	int started;

	if (!job->extras.forbid_exec)
		return 0;
	if (!submission_find(&job->options, 0, option))
		return site && access(site, R_OK | X_OK) == 0 ? run_site_script(job, site, err) : 0;
	started = script ? start_inside(job, script, job->request->env.v, err) : 0;
	return started > 0 ? request_wait_command(job->request, err) : started;
}
