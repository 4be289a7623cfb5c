#include "job/enter/orders.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "job/enter/node_setup.h"
#include "job/enter/step.h"
#include "job/environment.h"
#include "job/multiprog.h"
#include "job/pattern.h"

void orders_free(struct orders *orders)
{
	strv_free(&orders->argv);
	strv_free(&orders->env);
	free(orders->cwd);
	for (size_t i = 0; i < ARRAY_LEN(orders->stdio); i++)
		free(orders->stdio[i]);
	free(orders->prolog);
	free(orders->failure);
	*orders = (struct orders){ 0 };
}

static void put_optional(struct buf *body, const char *text)
{
	wire_put_str(body, text ? text : "");
}

int orders_send(int socket, const struct orders *orders)
{
	auto_buf struct buf body = { 0 };

	wire_put_list(&body, orders->argv.v);
	wire_put_list(&body, orders->env.v);
	put_optional(&body, orders->cwd);
	for (size_t i = 0; i < ARRAY_LEN(orders->stdio); i++)
		put_optional(&body, orders->stdio[i]);
	put_optional(&body, orders->prolog);
	put_optional(&body, orders->failure);
	wire_put_int(&body, orders->flags);
	for (size_t i = 0; i < ARRAY_LEN(orders->limits); i++)
		wire_put_int(&body, (int64_t)orders->limits[i]);
	return wire_send(socket, ORDERS_START, &body, NULL, 0);
}

int orders_receive(int socket, struct orders *orders, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	if (wire_receive(socket, &frame, -1, err) < 0)
		return -1;
	frame_list(&frame, &orders->argv);
	frame_list(&frame, &orders->env);
	orders->cwd = frame_str(&frame);
	for (size_t i = 0; i < ARRAY_LEN(orders->stdio); i++)
		orders->stdio[i] = frame_str(&frame);
	orders->prolog = frame_str(&frame);
	orders->failure = frame_str(&frame);
	orders->flags = frame_int(&frame);
	for (size_t i = 0; i < ARRAY_LEN(orders->limits); i++)
		orders->limits[i] = (rlim_t)frame_int(&frame);
	if (frame.type != ORDERS_START || !frame_done(&frame))
		return err_set(err, "the task's description did not arrive");
	return 0;
}

static void restore(struct strv *env, const struct ticket_task *task, const char *name)
{
	const char *value = env_get(task->env.v, name);

	if (value)
		env_set(env, name, value);
}

static void plan_env(struct strv *env, const struct step *step)
{
	const char *tmpdir = env_get(step->slurm_env, "TMPDIR");
	const char *stores = env_get(step->slurm_env, "PMIX_GDS_MODULE");

	strv_extend(env, step->task->env.v);
	env_apply_changes(env, step->ticket.baseline.v, step->slurm_env);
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

static int plan_command(struct orders *orders, const struct step *step, struct err *err)
{
	unsigned long long rank = 0;

	text_to_uint(env_get(step->slurm_env, "SLURM_PROCID"), INT32_MAX, &rank);
	if (step->ticket.script)
		strv_push(&orders->argv, step->script_path);
	else if (step->task->multi_prog &&
		 !multiprog_command(step->task->multi_prog, (long)rank, &orders->argv))
		return err_set(err, "--multi-prog names no valid command for task %llu", rank);
	strv_extend(&orders->argv, step->task->argv.v);
	return orders->argv.n ? 0 : err_set(err, "the job's ticket names no command");
}

static void plan_stdio(struct orders *orders, const struct step *step)
{
	bool batch = step->ticket.script;

	for (size_t i = 0; i < ARRAY_LEN(orders->stdio); i++) {
		const char *pattern = step->task->stdio[i];
		auto_free char *name = NULL;

		if (!pattern)
			continue;
		/* A batch job's own array variables are Slurm's; the user's may be its parent's. */
		name = pattern_expand(pattern, batch ? step->slurm_env : orders->env.v, batch);
		orders->stdio[i] = path_join(step->task->cwd, name);
	}
}

int orders_plan(struct orders *orders, const struct step *step, struct err *err)
{
	const char *local_id = env_get(step->slurm_env, "SLURM_LOCALID");
	const char *node = env_get(step->slurm_env, "SLURMD_NODENAME");

	plan_env(&orders->env, step);
	plan_stdio(orders, step);
	site_logs_follow(orders, step);
	orders->cwd = xstrdup(step->task->cwd);
	orders->prolog = xstrdup(step->task->prolog);
	if (step->task->label)
		orders->flags |= ORDERS_LABEL;
	if (step->ticket.login_env)
		orders->flags |= ORDERS_LOGIN_ENV;
	if (step->ticket.release >= FIRST_RELEASE_WITH_MKDIR)
		orders->flags |= ORDERS_MAKE_DIRS;
	if (!local_id || streq(local_id, "0"))
		orders->flags |= ORDERS_MAKE_TMPDIR;
	if (!step->plugin_missing)
		return plan_command(orders, step, err);
	orders->failure = xasprintf(
		"sjail: the job did not run: Slurm on %s has not loaded the plugin spank_sjail.so\n"
		"  fix: ask your administrator to enable it there, or set slurm.entry to "
		"\"launcher\"\n",
		node ? node : "this node");
	return 0;
}
