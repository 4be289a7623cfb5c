/* From a ticket and the variables that Slurm set, to what one task is to run. */
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "job/enter/node_setup.h"
#include "job/enter/step.h"
#include "job/environment.h"
#include "job/multiprog.h"
#include "job/pattern.h"
#include "plan/env.h"
#include "plan/secrets.h"

static void restore(struct strv *env, const struct ticket_task *task, const char *name)
{
	const char *value = env_get(task->env.v, name);

	if (value)
		env_set(env, name, value);
}

static bool may_come_from_login(const struct policy *policy, const char *name, const char *value)
{
	static const char *const slurms[] = { "SLURM*",
					      "*_VISIBLE_DEVICES",
					      "GPU_DEVICE_ORDINAL",
					      "ZE_AFFINITY_MASK",
					      "ENVIRONMENT",
					      "HOSTNAME",
					      NULL };
	const struct rule *rule;
	enum env_reason reason = env_judge(policy, name, value, &rule);

	if (reason == ENV_NOT_LISTED)
		return text_matches(name, slurms) && !secret_name(name) && !secret_value(value);
	/* The login shell's PATH lacks the jail's own commands. */
	return (reason == ENV_PASSES || reason == ENV_RULE_PASSES) && !streq(name, "PATH");
}

/*
 * A hook's --export=NONE has slurmd run the user's real login shell, and mix its variables with
 * Slurm's. They then pass the same filter as those of the shell that starts a jail.
 */
static void take_slurms_env(struct strv *taken, const struct step *step)
{
	bool has_login = env_get(step->slurm_env, "SLURM_GET_USER_ENV");

	for (char *const *entry = step->slurm_env; *entry; entry++) {
		auto_free char *name = env_name(*entry);
		const char *value = strchr(*entry, '=');
		const char *before = env_get(step->ticket.baseline.v, name);

		if (!has_login || (value && may_come_from_login(&step->policy, name, value + 1)))
			strv_push(taken, *entry);
		else if (before)
			env_set(taken, name, before);
	}
}

static void plan_env(struct strv *env, const struct step *step)
{
	const char *tmpdir = env_get(step->slurm_env, "TMPDIR");
	const char *stores = env_get(step->slurm_env, "PMIX_GDS_MODULE");
	auto_strv struct strv slurms = { 0 };

	take_slurms_env(&slurms, step);
	strv_extend(env, step->task->env.v);
	env_apply_changes(env, step->ticket.baseline.v, slurms.v);
	node_withhold_upstream(step, env);
	if (step->ticket.submit_dir)
		env_set(env, "SLURM_SUBMIT_DIR", step->ticket.submit_dir);
	if (step->task->keep_job_name)
		restore(env, step->task, "SLURM_JOB_NAME");
	/* Slurm sets this only because it saw none. */
	if (tmpdir && streq(tmpdir, "/tmp"))
		restore(env, step->task, "TMPDIR");
	/* PMIx 5 would share a store with slurmstepd, in a directory that the jail does not get. */
	if (stores && strstr(stores, "shmem"))
		env_set(env, "PMIX_GDS_MODULE", "hash");
	policy_narrow_env(&step->policy, env);
}

static int plan_command(struct task_spec *spec, const struct step *step, struct err *err)
{
	unsigned long long rank = 0;

	text_to_uint(env_get(step->slurm_env, "SLURM_PROCID"), INT32_MAX, &rank);
	if (step->ticket.script)
		strv_push(&spec->argv, step->script_path);
	else if (step->task->multi_prog &&
		 !multiprog_command(step->task->multi_prog, (long)rank, &spec->argv))
		return err_set(err, "--multi-prog names no valid command for task %llu", rank);
	strv_extend(&spec->argv, step->task->argv.v);
	return spec->argv.n ? 0 : err_set(err, "the job's ticket names no command");
}

static void plan_stdio(struct task_spec *spec, const struct step *step)
{
	bool batch = step->ticket.script;

	for (size_t i = 0; i < ARRAY_LEN(spec->stdio); i++) {
		const char *pattern = step->task->stdio[i];
		auto_free char *name = NULL;

		if (!pattern)
			continue;
		/* A batch job's own array variables are Slurm's; the user's may be its parent's. */
		name = pattern_file_name(pattern, batch ? step->slurm_env : spec->env.v, batch,
					 (int)step->ticket.release);
		spec->stdio[i] = path_join(step->task->cwd, name);
	}
}

int task_spec_fill(struct task_spec *spec, const struct step *step, struct err *err)
{
	const char *local_id = env_get(step->slurm_env, "SLURM_LOCALID");
	const char *node = env_get(step->slurm_env, "SLURMD_NODENAME");

	plan_env(&spec->env, step);
	plan_stdio(spec, step);
	site_logs_follow(spec, step);
	spec->cwd = xstrdup(step->task->cwd);
	spec->prolog = xstrdup(step->task->prolog);
	if (step->task->label)
		spec->flags |= TASK_LABEL;
	if (step->ticket.login_env)
		spec->flags |= TASK_LOGIN_ENV;
	if (step->ticket.release >= FIRST_RELEASE_WITH_MKDIR)
		spec->flags |= TASK_MAKE_DIRS;
	if (!local_id || streq(local_id, "0"))
		spec->flags |= TASK_MAKE_TMPDIR;
	if (!step->plugin_missing)
		return plan_command(spec, step, err);
	spec->failure = xasprintf(
		"sjail: the job did not run: Slurm on %s has not loaded the plugin spank_sjail.so\n"
		"  fix: ask your administrator to enable it there, or set slurm.entry to "
		"\"launcher\"\n",
		node ? node : "this node");
	return 0;
}
