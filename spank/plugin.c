/*
 * The SPANK plugin: hands each task of a jailed job to this node's own sjail-enter.
 *
 * It runs in slurmstepd, as root, so it reads no ticket and opens a path of the user's only as
 * the user. No hook returns an error, which could drain the node or, under `optional`, let the task
 * run: a task that cannot be handed over ends in its own process.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/layout.h"
#include "job/handover.h"
#include "job/ticket.h"
#include "spank/parts.h"

SPANK_PLUGIN(sjail, 1)

static enum {
	LEAVE_ALONE,
	HAND_OVER,
	NO_VERDICT,
	ENVIRONMENT_TOO_LARGE,
} fate;
static char reason[REASON_SIZE]; /* for NO_VERDICT */
static const char *container;	 /* the option that asked another plugin for one */
static int log_socket[2] = { -1, -1 };

static struct spank_option option = {
	.name = "sjail",
	.usage = "run the job in the sjail sandbox, with this directory as its project",
	.cb = client_jail_option,
};

static bool is_batch(spank_t spank)
{
	uint32_t step = 0;

	spank_get_item(spank, S_JOB_STEPID, &step);
	return step == SLURM_BATCH_SCRIPT;
}

static const char *ticket_claim(spank_t spank)
{
	const char *claim = job_getenv(spank, TICKET_KEPT_PLUGIN_VARIABLE);

	return claim ? claim : job_getenv(spank, TICKET_PLUGIN_VARIABLE);
}

/* A job that claims a ticket gains nothing by it: sjail-enter runs none that has no ticket. */
static void decide(spank_t spank)
{
	const char *claim = ticket_claim(spank);
	enum verdict verdict =
		claim && strcmp(claim, "1") == 0 ? VERDICT_JAILED : force_verdict(spank, reason);

	if (verdict == VERDICT_FREE) {
		spank_unsetenv(spank, UNCONFINABLE_VARIABLE);
		return;
	}
	fate = verdict == VERDICT_JAILED ? HAND_OVER : NO_VERDICT;
	if (fate == NO_VERDICT)
		slurm_error("sjail: enforce.jobs may apply to this job, so it does not run: %s",
			    reason);
	container = container_option(spank);
	container_withdraw(spank);
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	spank_option_register(spank, &option);
	if (spank_context() == S_CTX_ALLOCATOR)
		client_before_options();
	else if (spank_context() == S_CTX_REMOTE)
		decide(spank);
	return 0;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	client_before_launch(spank);
	return 0;
}

static bool adopt(spank_t spank)
{
	return force_set_aside(spank) &&
	       spank_setenv(spank, HANDOVER_FORCED, is_batch(spank) ? "batch" : "step", 1) ==
		       ESPANK_SUCCESS;
}

/* In a client. srun and salloc send the controller, and so job_submit, no variables but these. */
static void tell_controller(spank_t spank)
{
	static const char *const names[] = { "SLURM_SJAIL_PROJECT", "SLURM_SJAIL_WORK_DIR",
					     "SLURM_SJAIL_COMMAND", "SLURM_SJAIL_STDOUT",
					     "SLURM_SJAIL_STDERR" };

	for (size_t i = 0; i < COUNT(names); i++) {
		const char *value = getenv(names[i]);

		if (value)
			spank_job_control_setenv(spank, names[i] + strlen("SLURM_"), value, 1);
	}
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	if (!spank_remote(spank)) {
		client_after_options();
		tell_controller(spank);
		return 0;
	}
	/* Not sooner: the other plugins' options were among the variables. */
	if (fate == HAND_OVER && !ticket_claim(spank) && !adopt(spank))
		fate = ENVIRONMENT_TOO_LARGE;
	if (fate == HAND_OVER && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, log_socket) < 0)
		log_socket[0] = log_socket[1] = -1;
	return 0;
}

__attribute__((noreturn)) static void refuse(const char *cause, const char *remedy)
{
	(void)dprintf(STDERR_FILENO, "sjail: the job did not run: %s\n  fix: %s\n", cause, remedy);
	_exit(EXIT_SJAIL);
}

__attribute__((noreturn)) static void refuse_option(const char *name)
{
	char cause[128];

	(void)snprintf(cause, sizeof(cause), UNCONFINABLE_CAUSE, name);
	refuse(cause, UNCONFINABLE_REMEDY);
}

/*
 * A step's options come with its launch request, so cannot be withdrawn as a batch job's are. pyxis
 * starts its container in task_init, and this hook comes before any plugin's task_init.
 */
int slurm_spank_task_init_privileged(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	if (container && !is_batch(spank))
		refuse_option(container);
	return 0;
}

static bool hand_over(spank_t spank, char **task_argv)
{
	static char enter[] = ENTER_PATH;

	if (spank_setenv(spank, HANDOVER_ARGV0, task_argv[0], 1) != ESPANK_SUCCESS)
		return false;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
	return spank_setenv(spank, HANDOVER_PREPENDED, "1", 1) == ESPANK_SUCCESS &&
	       spank_prepend_task_argv(spank, 1, (const char *[]){ enter, NULL }) == ESPANK_SUCCESS;
#else
	/* The task's argv is this very array, except under --multi-prog. */
	task_argv[0] = enter;
	spank_unsetenv(spank, HANDOVER_PREPENDED);
	return true;
#endif
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	char **task_argv = NULL, text[128 + REASON_SIZE];
	const char *obstacle;
	int task_argc = 0;

	(void)argc;
	(void)argv;
	if (fate == LEAVE_ALONE)
		return 0;
	if (access(ENTER_PATH, X_OK) < 0)
		refuse("this node has the plugin, but not " ENTER_PATH,
		       "ask your administrator to install all of sjail here");
	if (fate == NO_VERDICT) {
		(void)snprintf(
			text, sizeof(text),
			"this site may require a sandbox for it, and the node cannot tell: %s",
			reason);
		refuse(text,
		       "show this to your administrator; `sjail --check-config " SITE_POLICY_PATH
		       "` on the node finds a fault in that file");
	}
	if (fate == ENVIRONMENT_TOO_LARGE)
		refuse("one of its variables is too large to set aside", "unset the largest");
	spank_get_item(spank, S_JOB_ARGV, &task_argc, &task_argv);
	obstacle = container ? container : force_obstacle(spank, task_argc, task_argv);
	if (obstacle)
		refuse_option(obstacle);
	(void)snprintf(text, sizeof(text), "%d", log_socket[1]);
	if (log_socket[1] >= 0 && fcntl(log_socket[1], F_SETFD, 0) == 0)
		spank_setenv(spank, HANDOVER_LOG_SOCKET, text, 1);
	if (task_argc < 1 || !hand_over(spank, task_argv))
		refuse("Slurm did not let the plugin change the task's command",
		       "ask your administrator to rebuild sjail for this release of Slurm");
	return 0;
}

/* Returns the descriptor that sjail-enter sent, or -1. */
static int receive_log(void)
{
	union {
		struct cmsghdr header;
		char space[CMSG_LEN(sizeof(int))];
	} control = { 0 };
	char data[64];
	struct iovec space = { data, sizeof(data) };
	struct msghdr message = { .msg_iov = &space,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control.space) };
	int fd = -1;

	if (recvmsg(log_socket[0], &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0 &&
	    control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/*
 * What Slurm says from here on (out of memory, say) goes straight to the user's log, so the file
 * that Slurm had for it can go.
 */
int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
	static const char *const settle[] = { "sjail-enter", "--settle", NULL };
	int log = log_socket[0] < 0 ? -1 : receive_log();
	struct statfs fs;
	struct stat st;
	uid_t uid;

	(void)argc;
	(void)argv;
	if (log < 0)
		return 0;
	if (spank_get_item(spank, S_JOB_UID, &uid) == ESPANK_SUCCESS && fstat(log, &st) == 0 &&
	    S_ISREG(st.st_mode) && st.st_uid == uid && !(st.st_mode & (S_ISUID | S_ISGID)) &&
	    fstatfs(log, &fs) == 0 && fs.f_type != PROC_SUPER_MAGIC &&
	    dup2(log, STDERR_FILENO) >= 0 && is_batch(spank) &&
	    fd_wait(log_socket[0], POLLIN, 0) > 0)
		run_enter(spank, &(struct errand){ settle, log_socket[0], HANDOVER_SETTLE_SECONDS },
			  reason);
	close(log);
	return 0;
}

/* Has the job's directories on this node removed, by the user and never by root. */
int slurm_spank_job_epilog(spank_t spank, int argc, char **argv)
{
	char id[16], marker[48];
	const char *const clean[] = { "sjail-enter", "--clean", id, NULL };
	struct stat st;
	uint32_t job;
	uid_t uid;

	(void)argc;
	(void)argv;
	grant_forget(spank);
	if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
	    spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS)
		return 0;
	(void)snprintf(marker, sizeof(marker), "/tmp/sjail-%u", uid);
	(void)snprintf(id, sizeof(id), "%u", job);
	if (lstat(marker, &st) == 0)
		run_enter(spank, &(struct errand){ clean, -1, 0 }, reason);
	return 0;
}
