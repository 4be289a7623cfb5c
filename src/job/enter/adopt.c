/* A task that enforce.jobs jails has no ticket. It gets one here, as if sjail had submitted it. */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "job/enter/step.h"
#include "job/handover.h"
#include "plan/plan.h"
#include "plan/recipe/recipe.h"
#include "plan/store.h"
#include "policy/forced.h"

/* slurmstepd waits for the verdict, and a user database can hang. */
static void limit_time(void)
{
	sigset_t none;

	sigemptyset(&none);
	(void)signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	alarm(HANDOVER_VERDICT_SECONDS);
}

int adopt_verdict(char *const *names)
{
	struct job_identity job = { .account = names[0][0] ? names[0] : NULL,
				    .partition = names[1][0] ? names[1] : NULL,
				    .qos = names[2][0] ? names[2] : NULL };
	const struct passwd *account;
	auto_free char *user = NULL;
	struct err err = { 0 };

	limit_time();
	account = getpwuid(getuid());
	job.user = user = account ? xstrdup(account->pw_name) : xasprintf("%u", getuid());
	switch (forced_verdict(&job, &err)) {
	case JOB_FREE:
		return HANDOVER_FREE;
	case JOB_FORCED:
		return HANDOVER_JAILED;
	case JOB_NEEDS_GRANT:
		return HANDOVER_NEEDS_GRANT;
	case JOB_UNKNOWN:
		break;
	}
	(void)fputs(err.cause, stderr);
	return EXIT_SJAIL;
}

static void take_back_variables(struct strv *env, char *const *slurm_env)
{
	for (; *slurm_env; slurm_env++) {
		if (starts_with(*slurm_env, HANDOVER_ASIDE) && strchr(*slurm_env, '='))
			env_put(env, strchr(*slurm_env, '=') + 1);
		else if (starts_with(*slurm_env, "SLURM_CONF="))
			env_put(env, *slurm_env);
	}
}

static int load_policy(struct step *step, char *const *env, struct err *err)
{
	struct policy_request request = { .project = env_get(step->slurm_env, "SLURM_SUBMIT_DIR"),
					  .env = env };

	if (policy_make(&step->policy, &request, err) < 0)
		return err_prefix(err, "this site runs the job in a sandbox whose project is "
				       "the directory that it was submitted from");
	return 0;
}

/* Slurm has opened the job's files already. The jail must not inherit one that it cannot see. */
static int check_stream(const struct plan *plan, int stream, struct err *err)
{
	const struct plan_mount *mount;
	auto_free char *path = NULL;
	struct stat st;

	if (fstat(stream, &st) == 0 &&
	    (!st.st_nlink || S_ISCHR(st.st_mode) || S_ISSOCK(st.st_mode)))
		return 0;
	path = fd_path(stream);
	if (!path)
		return err_errno(err, "cannot tell which files Slurm opened for the job");
	mount = path[0] == '/' ? plan_mount_at(plan, path) : NULL;
	if (path[0] != '/' ||
	    (plan_shows_host(mount) && (stream == STDIN_FILENO || (mount->flags & MOUNT_WRITABLE))))
		return 0;
	err_set(err, "this site runs the job in a sandbox, which cannot %s %s",
		stream == STDIN_FILENO ? "read" : "write", path);
	return err_remedy(err, "name a file in the directory that you submit from");
}

static int fill_task(struct step *step, char *const *env, char *const *args, struct err *err)
{
	static const char *const identity[] = { HANDOVER_IDENTITY };
	struct ticket_task *task = ARRAY_PUSH(step->ticket.tasks, step->ticket.task_count);
	auto_plan struct plan plan = { 0 };

	step->task = task;
	/* The proxy's variables and the placeholders come from the step's own plan. */
	if (plan_begin(&plan, &step->policy, env, NULL, err) < 0 ||
	    plan_prepare(&plan, &step->policy, err) < 0)
		return -1;
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (check_stream(&plan, stream, err) < 0)
			return -1;
	task->cwd = getcwd(NULL, 0);
	if (!task->cwd)
		return err_errno(err, "cannot tell the job's directory");
	if (!step->ticket.script)
		strv_push(&task->argv, env_get(step->slurm_env, HANDOVER_ARGV0));
	strv_extend(&task->argv, args);
	strv_extend(&task->env, plan.env.v);
	env_set(&step->ticket.baseline, "PATH", HANDOVER_PATH);
	for (size_t i = 0; i < ARRAY_LEN(identity); i++)
		if (env_get(env, identity[i]))
			env_set(&step->ticket.baseline, identity[i], env_get(env, identity[i]));
	return 0;
}

static int read_script(struct step *step, struct err *err)
{
	const char *path = env_get(step->slurm_env, HANDOVER_ARGV0);
	auto_buf struct buf script = { 0 };

	step->script_path = realpath(path, NULL);
	if (!step->script_path || file_read(AT_FDCWD, step->script_path, &script, TICKET_MAX) < 0)
		return err_errno(err, "cannot read the job's script %s", path);
	step->ticket.script = buf_take(&script);
	step->ticket.submit_dir = xstrdup(step->policy.project);
	return 0;
}

int adopt_task(struct step *step, char *const *argv, struct err *err)
{
	bool batch = streq(env_get(step->slurm_env, HANDOVER_FORCED), "batch");
	bool prepended = env_get(step->slurm_env, HANDOVER_PREPENDED) && argv[1];
	auto_strv struct strv env = { 0 };

	if (getuid() == 0)
		return err_set(err, "refusing to run as root");
	take_back_variables(&env, step->slurm_env);
	step->forced = true;
	step->ticket.nonce = xstrdup("forced");
	step->ticket.tmp_fs = xstrdup("/tmp");
	if (load_policy(step, strv_array(&env), err) < 0 || (batch && read_script(step, err) < 0) ||
	    fill_task(step, strv_array(&env), argv + 1 + prepended, err) < 0)
		return -1;
	return store_remember(&step->policy, err);
}
