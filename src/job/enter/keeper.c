/* The keeper: one process for each step and node, which holds the jail that its tasks share. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/fence.h"
#include "jail/supervisor/jail.h"
#include "job/enter/node_setup.h"
#include "job/enter/step.h"
#include "job/stop_mark.h"
#include "plan/aside.h"
#include "plan/granted_trees.h"
#include "plan/host_path.h"
#include "plan/named_paths.h"
#include "plan/recipe/recipe.h"
#include "plan/slurm_places.h"
#include "plan/view.h"
#include "policy/audit.h"
#include "policy/clients.h"
#include "policy/helper_env.h"

#define PROC_STATUS_MAX 65536

/* What a keeper is given. */
struct outfit {
	struct plan plan;
	struct aside aside;
	struct strv env, proxy_env;
	struct jail_spec spec;
};

static void outfit_free(struct outfit *outfit)
{
	aside_free(&outfit->aside);
	plan_free(&outfit->plan);
	strv_free(&outfit->env);
	strv_free(&outfit->proxy_env);
}

/* Does @path hold the job's id as a number of its own? */
static bool names_job(const char *path, const char *id)
{
	for (const char *at = path; (at = strstr(at, id)); at++)
		if (at > path && !strchr("0123456789", at[-1]) &&
		    (!at[strlen(id)] || !strchr("0123456789", at[strlen(id)])))
			return true;
	return false;
}

/* The job's own /tmp and /dev/shm are the jail's to write, so no link there is followed. */
static void make_mount_point(const struct plan_job *job, const char *path)
{
	const char *const places[][2] = { { "/tmp", job->tmp_dir },
					  { "/var/tmp", job->tmp_dir },
					  { "/dev/shm", job->shm_dir } };

	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		auto_fd int top = -1;
		int made;

		if (!path_within(path, places[i][0]))
			continue;
		top = file_open_nolinks(AT_FDCWD, places[i][1], O_PATH | O_DIRECTORY, 0);
		made = file_make_dirs_nolinks(top, path + strlen(places[i][0]), 0700, NULL);
		fd_release(&made);
	}
}

/*
 * Makes writable the directory that Slurm or the site's prolog named in @variable. Unless the site
 * vouches for the variable, the directory must be this job's alone: a TMPDIR that is the user's
 * whole scratch space stays out of sight.
 */
static void add_scratch(struct plan_job *job, const struct step *step, const char *variable,
			bool vouched)
{
	const char *path = env_get(step->slurm_env, variable);
	auto_free char *real = NULL;
	struct err err;
	struct stat st;

	if (!path || path[0] != '/' || env_get(step->ticket.baseline.v, variable))
		return;
	real = policy_trusted_path(&step->policy, path, &err);
	if (!real || stat(real, &st) < 0 || !S_ISDIR(st.st_mode) || st.st_uid != getuid() ||
	    path_within(step->policy.real_home, real) ||
	    path_within(real, step->policy.real_home) || strv_has(&job->writable, real))
		return;
	if (!vouched && !names_job(real, env_get(step->slurm_env, "SLURM_JOB_ID")))
		return;
	make_mount_point(job, real);
	strv_push(&job->writable, real);
}

/* PMIx tells ranks of a directory under @under. Root removes the real one, so they get their own.
 */
static void add_pmix_session(struct plan_job *job, const struct step *step, const char *under)
{
	const char *job_id = env_get(step->slurm_env, "SLURM_JOB_ID");
	const char *id = env_get(step->slurm_env, "SLURM_STEP_ID");
	auto_strv struct strv names = { 0 };

	strv_pushf(&names, "%s/spmix_appdir_%u_%s.%s", under, getuid(), job_id, id);
	strv_pushf(&names, "%s/spmix_appdir_%s.%s", under, job_id, id);
	strv_each(name, &names) {
		if (access(*name, F_OK) < 0)
			continue;
		make_mount_point(job, *name);
		strv_push(&job->pmix_sessions, *name);
	}
}

static int add_pmix_sessions(struct plan_job *job, const struct step *step, struct err *err)
{
	auto_strv struct strv bases = { 0 };
	auto_strv struct strv done = { 0 };

	if (!env_get(step->slurm_env, "SLURM_STEP_ID") ||
	    !env_get(step->slurm_env, "PMIX_SERVER_TMPDIR"))
		return 0;
	if (slurm_pmix_bases(&step->policy, step->slurm_env, &bases, err) < 0)
		return -1;
	if (step->ticket.tmp_fs)
		strv_push(&bases, step->ticket.tmp_fs);
	strv_each(base, &bases) {
		auto_free char *real = realpath(*base, NULL);

		if (!real || strv_has(&done, real))
			continue;
		strv_push(&done, real);
		add_pmix_session(job, step, real);
	}
	return 0;
}

static int build_plan(const struct jail_spec *spec, const struct step *step, struct err *err)
{
	struct plan_job job = { .tmp_dir = step->dirs.tmp_dir,
				.shm_dir = step->dirs.shm_dir,
				.slurm_env = step->slurm_env,
				.proxy_env = spec->outside_env,
				.apinfo = node_apinfo(step),
				.script_path = step->script_path,
				.script = step->ticket.script };
	auto_free char *apinfo =
		job.apinfo ? policy_trusted_path(&step->policy, job.apinfo, err) : NULL;
	int result;

	if (job.apinfo && !apinfo)
		return err_prefix(err, "PALS_APINFO");
	job.real_apinfo = apinfo;
	if (step->policy.net.mode != NET_HOST &&
	    !fence_suits_job(&step->policy, spec->helper_env)) {
		job.unfenced = step->policy.net.unfenced_jobs;
		job.isolated = !job.unfenced;
	}
	rules_each(rule, &step->policy.slurm.scratch)
		add_scratch(&job, step, rule->value,
			    rule->layer == LAYER_SITE || rule->layer == LAYER_USER);
	add_scratch(&job, step, "TMPDIR", false);
	add_scratch(&job, step, "SLURM_TMPDIR", false);
	add_scratch(&job, step, "PMIX_SERVER_TMPDIR", false);
	result = add_pmix_sessions(&job, step, err);
	if (result == 0)
		result = plan_build(spec->plan, &step->policy, NULL, &job, err);
	strv_free(&job.writable);
	strv_free(&job.pmix_sessions);
	return result;
}

static char *socket_path(const struct step *step)
{
	return xasprintf("/proc/self/fd/%d/keeper", step->dirs.step);
}

/* Out of Slurm's sight and the task's session, so that the task's signals pass it by. */
__attribute__((noreturn)) static void keep(const struct step *step, struct outfit *outfit,
					   int first, int lock)
{
	const int state = outfit->plan.kit ? outfit->plan.kit->state : -1;
	const int kept[] = { first, lock, step->dirs.job, step->dirs.step, state };
	auto_free char *path = socket_path(step);
	struct err err;
	int listener, presence;

	if (setsid() < 0 || chdir("/") < 0 || fd_close_from(0, kept, ARRAY_LEN(kept)) < 0 ||
	    fd_fill_stdio() < 0)
		_exit(EXIT_SJAIL);
	if (fork() != 0)
		_exit(0);
	unlink(path);
	listener = unix_listen(path);
	presence = openat(step->dirs.step, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (listener < 0 || presence < 0 || flock(presence, LOCK_SH) < 0)
		_exit(EXIT_SJAIL);
	close(lock);
	_exit(jail_serve(&outfit->spec, &outfit->aside, listener, first, &err) < 0 ? EXIT_SJAIL :
										     0);
}

/* On a step's first node only: a wide one would have all its nodes append to one file. */
static int record_start(const struct step *step, struct err *err)
{
	const char *node = env_get(step->slurm_env, "SLURM_NODEID");
	auto_json struct json_object *fields = json_object_new_object();

	if (node && !streq(node, "0"))
		return 0;
	json_add_text(fields, "job", env_get(step->slurm_env, "SLURM_JOB_ID"));
	json_add_text(fields, "step",
		      step->ticket.script ? "batch" : env_get(step->slurm_env, "SLURM_STEP_ID"));
	if (step->forced) {
		json_add_bool(fields, "forced", true);
		json_add_text(fields, "cluster", env_get(step->slurm_env, "SLURM_CLUSTER_NAME"));
	}
	if (audit_write_job(&step->policy, "enter", fields, false, err) < 0)
		return -1;
	return stop_mark_check(&step->policy, err);
}

/* All in one look, since every node of a job asks the same file server. */
static int look_at_node(struct outfit *outfit, struct step *step, struct err *err)
{
	static const char *const job_variables[] = { "SLURM_JOB_ID=*",	  "SLURM_JOB_ID_HET_*",
						     "SLURM_HET_SIZE=*",  "SLURM_JOB_NODELIST*",
						     "SLURMD_NODENAME=*", "SLURM_STEPMGR=*",
						     "PMIX_SERVER_URI*",  NULL };
	resolve_in_one_look(&step->policy);
	struct strv *env = &outfit->env;

	/* On NFS this listing also brings the entries that the start goes on to use. */
	listing_expect(step->policy.project_state);
	clients_use_node(&step->policy, step->slurm_env);
	helper_env_make(env, &step->policy, step->slurm_env);
	for (char *const *entry = step->slurm_env; *entry; entry++)
		if (text_matches(*entry, job_variables))
			env_put(env, *entry);
	node_name_peers(step, env);
	if (step->ticket.quiet)
		env_set(env, HELPER_QUIET_VARIABLE, "1");
	strv_extend(&outfit->proxy_env, env->v);
	if (node_adopt_upstream(step, &outfit->proxy_env, err) < 0)
		return -1;
	outfit->spec.helper_env = env->v;
	outfit->spec.outside_env = outfit->proxy_env.v;
	if (build_plan(&outfit->spec, step, err) < 0)
		return -1;
	aside_init(&outfit->aside, &step->policy, &outfit->plan, true);
	return 0;
}

static void sweep_node(const struct step *step)
{
	auto_strv struct strv env = { 0 };

	helper_env_make(&env, &step->policy, step->slurm_env);
	nodedir_sweep(&step->policy, env.v);
}

static int start_keeper(struct step *step, int lock, struct err *err)
{
	auto_free char *step_dir = fd_path(step->dirs.step);
	__attribute__((
		cleanup(outfit_free))) struct outfit outfit = { .spec = { .policy = &step->policy,
									  .plan = &outfit.plan,
									  .in_job = true,
									  .step_dir = step_dir } };
	auto_buf struct buf summary = { 0 };
	auto_fd int channel = -1;
	pid_t pid;

	if (granted_trees_on_node(&step->policy, err) < 0 || look_at_node(&outfit, step, err) < 0)
		return -1;
	sweep_node(step);
	if (plan_prepare(&outfit.plan, &step->policy, err) < 0 || record_start(step, err) < 0)
		return -1;
	view_format_summary(&summary, &outfit.plan, &step->policy);
	if (step->ticket.script && !step->ticket.quiet)
		named_paths_hint(&summary, &outfit.plan, step->ticket.script, step->policy.home);
	str_replace(&step->summary, buf_take(&summary));
	pid = spawn_fork(&channel);
	if (pid < 0)
		return err_errno(err, "cannot start the step's jail");
	if (pid == 0)
		keep(step, &outfit, channel, lock);
	if (spawn_wait(pid) == 0)
		return take_fd(&channel);
	return err_set(err, "cannot start the process that keeps the step's jail");
}

static bool has_no_new_privs(pid_t pid)
{
	auto_free char *path = xasprintf("/proc/%d/status", (int)pid);
	auto_buf struct buf status = { 0 };

	return file_read(AT_FDCWD, path, &status, PROC_STATUS_MAX) == 0 &&
	       strstr(buf_str(&status), "\nNoNewPrivs:\t1");
}

/* A task goes wherever its keeper says, so no jailed process may pass for one. */
static int check_keeper(int socket, struct err *err)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != getuid() ||
	    (has_no_new_privs(peer.pid) && !has_no_new_privs(getpid())))
		return err_set(err,
			       "the step's jail is served by a process that is not its keeper");
	return 0;
}

int keeper_connect(struct step *step, struct err *err)
{
	auto_fd int lock = nodedir_lock(&step->dirs, "lock");
	auto_free char *path = socket_path(step);
	auto_fd int socket = -1;
	mode_t mask;
	int started;

	if (lock < 0)
		return err_errno(err, "cannot lock the step's directory");
	socket = unix_connect(path);
	if (socket >= 0)
		return check_keeper(socket, err) < 0 ? -1 : take_fd(&socket);
	/* The jail chose the job's umask. It is for the payload, not for the state and the log. */
	mask = umask(022);
	started = start_keeper(step, lock, err);
	umask(mask);
	return started;
}
