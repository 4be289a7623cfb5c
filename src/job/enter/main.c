#include <fcntl.h>
#include <limits.h>
#include <signal.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "fence/fence.h"
#include "job/end_record.h"
#include "job/enter/step.h"
#include "job/handover.h"
#include "job/late_text.h"
#include "policy/state_call.h"

/* Like any job, this one waits until its time limit. The waiter ends the watch. */
static const struct stall_watch stalls = {
	.fd = STDERR_FILENO,
	.prefix = "sjail",
	.remedy = "submit the job again when it does, or tell your administrator",
	.status = EXIT_SJAIL,
};

static int fd_named(const char *text)
{
	unsigned long long fd;

	return text_to_uint(text, INT_MAX, &fd) && fd > STDERR_FILENO &&
			       fcntl((int)fd, F_GETFD) >= 0 ?
		       (int)fd :
		       -1;
}

static int misused(struct err *err)
{
	err_set(err, "sjail-enter starts the tasks of jailed jobs, and found no job's ticket");
	return err_remedy(err, "submit the job from inside sjail");
}

/* The script appears in the jail where Slurm put it, so that $0 is as outside. */
static int read_script(struct step *step, const char *path, struct err *err)
{
	auto_buf struct buf script = { 0 };

	step->script_path = path ? realpath(path, NULL) : NULL;
	if (!step->script_path)
		return 0;
	if (file_read(AT_FDCWD, step->script_path, &script, 2 * (size_t)TICKET_MAX) < 0)
		return err_errno(err, "cannot read the job's script %s", path);
	return ticket_from_batch(&step->ticket, buf_str(&script), environ, err);
}

/*
 * A step has its ticket in the environment, and its component's number as the last argument. A
 * batch job's starts in the script, which the plugin names, or else the last argument.
 */
static int read_ticket(struct step *step, const char *last, struct err *err)
{
	const char *handed = env_get(environ, HANDOVER_ARGV0);
	unsigned long long component = 0;
	int found = ticket_from_env(&step->ticket, environ, err);

	if (found > 0 && !text_to_uint(last, step->ticket.task_count - 1, &component))
		return misused(err);
	if (found == 0)
		found = read_script(step, handed ? handed : last, err);
	if (found <= 0)
		return found < 0 ? -1 : misused(err);
	if (!step->ticket.script != !step->script_path)
		return misused(err);
	step->task = &step->ticket.tasks[component];
	step->plugin_missing = step->ticket.needs_plugin && !handed;
	return 0;
}

static int obey_ticket(struct step *step, const char *last, struct err *err)
{
	if (read_ticket(step, last, err) < 0 ||
	    policy_thaw(&step->policy, step->ticket.policy, err) < 0)
		return -1;
	if (step->policy.uid != getuid() || getuid() == 0)
		return err_set(err, "the job's ticket is for another user");
	step->policy.state_stamp = step->ticket.state_stamp;
	return 0;
}

/* Without the fence a job has a network of its own, where PMIx and its other nodes are not. */
static int check_network(struct step *step, struct err *err)
{
	const char *job_nodes = env_get(step->slurm_env, "SLURM_JOB_NUM_NODES");
	const char *nodes = env_get(step->slurm_env, "SLURM_STEP_NUM_NODES");
	bool pmix = env_get(step->slurm_env, "PMIX_NAMESPACE");

	if ((!pmix && (!job_nodes || streq(job_nodes, "1"))) || step->policy.net.mode == NET_HOST ||
	    step->policy.net.unfenced_jobs || fence_available(err) == 0)
		return 0;
	err_prefix(err, "%s needs the node's network, which sjail cannot fence here",
		   pmix ? "PMIx" : "traffic between nodes");
	err_remedy(err, "set network.unfenced_jobs to true, which lets jobs reach any host, and "
			"log in to the cluster's own, outside the jail");
	if (pmix || (step->pmi_fd >= 0 && nodes && !streq(nodes, "1")))
		return -1;
	/* Its tasks may never talk to each other. */
	step->cut_off = *err;
	return 0;
}

static size_t count_local_tasks(void)
{
	auto_strv struct strv ranks = { 0 };

	strv_split(&ranks, env_get(environ, "SLURM_GTIDS"), ",");
	return ranks.n;
}

static int enter(struct step *step, int argc, char **argv, struct err *err)
{
	bool forced = env_get(environ, HANDOVER_ARGV0) && env_get(environ, HANDOVER_FORCED);
	const char *job_id = env_get(environ, "SLURM_JOB_ID");
	const int kept[] = { step->pmi_fd, step->log_socket };
	auto_free char *name = NULL;
	unsigned long long number;
	int status;

	if (fd_fill_stdio() < 0 || fd_close_from(STDERR_FILENO + 1, kept, ARRAY_LEN(kept)) < 0)
		return err_errno(err, "cannot close inherited descriptors");
	if (!text_to_uint(job_id, UINT32_MAX, &number))
		return misused(err);
	stall_watchdog_start(&stalls);
	status = forced ? adopt_task(step, argv, err) :
			  obey_ticket(step, argc > 1 ? argv[argc - 1] : NULL, err);
	if (status < 0 || policy_narrow(&step->policy, err) < 0 || check_network(step, err) < 0)
		return -1;
	policy_suspect_trees(&step->policy);
	/* The tasks of a step are the children of one slurmstepd. */
	name = xasprintf("step.%s.%d", step->ticket.nonce, (int)getppid());
	if (nodedir_open(&step->dirs, &step->policy, job_id, name, err) < 0)
		return -1;
	status = waiter_run(step, err);
	nodedir_leave(&step->dirs, count_local_tasks(), step->ticket.submit_dir != NULL);
	return status;
}

int main(int argc, char **argv)
{
	struct step step = { .slurm_env = environ };
	struct err err = { 0 };
	sigset_t all;
	int status;

	if (!env_get(environ, HANDOVER_ARGV0) && argc == 5 && streq(argv[1], "--forced"))
		return adopt_verdict(argv + 2);
	if (!env_get(environ, HANDOVER_ARGV0) && argc == 3 && streq(argv[1], "--clean") &&
	    getuid() != 0) {
		nodedir_remove_job(argv[2]);
		return 0;
	}
	if (!env_get(environ, HANDOVER_ARGV0) && argc == 2 && streq(argv[1], "--settle") &&
	    getuid() != 0) {
		late_text_settle(STDIN_FILENO);
		return 0;
	}
	/* Signals wait until there is a payload to take them. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	step.pmi_fd = fd_named(env_get(environ, "PMI_FD"));
	step.log_socket = fd_named(env_get(environ, HANDOVER_LOG_SOCKET));
	status = enter(&step, argc, argv, &err);
	end_record_task(&step.policy, step.slurm_env, step.ticket.script != NULL, status, &err);
	if (status >= 0)
		exit_as(status);
	err_report(STDERR_FILENO, "sjail", &err);
	_exit(EXIT_SJAIL);
}
