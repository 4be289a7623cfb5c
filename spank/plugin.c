/*
 * The SPANK plugin: hands each task of a jailed job to this node's own sjail-enter.
 *
 * It runs in slurmstepd, as root, so it reads no ticket and opens no path of the user's. No hook
 * returns an error, which could drain the node or, under `optional`, let the task run: a task that
 * cannot be handed over ends in its own process.
 */
#include <fcntl.h>
#include <grp.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/layout.h"
#include "job/ticket.h"
#include "spank/handover.h"

SPANK_PLUGIN(sjail, 1)

static bool ticketed;
static int log_socket[2] = { -1, -1 };

static struct spank_option option = {
	.name = "sjail",
	.usage = "run the job's tasks in the sjail sandbox",
};

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	spank_option_register(spank, &option);
	return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
	char value[8];

	(void)argc;
	(void)argv;
	if (!spank_remote(spank))
		return 0;
	ticketed =
		spank_getenv(spank, TICKET_PLUGIN_VARIABLE, value, sizeof(value)) == ESPANK_SUCCESS;
	if (ticketed && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, log_socket) < 0)
		log_socket[0] = log_socket[1] = -1;
	return 0;
}

__attribute__((noreturn)) static void refuse(const char *cause, const char *remedy)
{
	(void)dprintf(STDERR_FILENO, "sjail: the job did not run: %s\n  fix: %s\n", cause, remedy);
	_exit(EXIT_SJAIL);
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
	char **task_argv = NULL, number[16];
	int task_argc = 0;

	(void)argc;
	(void)argv;
	if (!ticketed)
		return 0;
	if (access(ENTER_PATH, X_OK) < 0)
		refuse("this node has the plugin, but not " ENTER_PATH,
		       "ask your administrator to install all of sjail here");
	(void)snprintf(number, sizeof(number), "%d", log_socket[1]);
	if (log_socket[1] >= 0 && fcntl(log_socket[1], F_SETFD, 0) == 0)
		spank_setenv(spank, HANDOVER_LOG_SOCKET, number, 1);
	if (spank_get_item(spank, S_JOB_ARGV, &task_argc, &task_argv) != ESPANK_SUCCESS ||
	    task_argc < 1 || !hand_over(spank, task_argv))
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

/* What Slurm says from here on (out of memory, say) goes straight to the user's log. */
int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
	int log = log_socket[0] < 0 ? -1 : receive_log();
	struct stat st;
	uid_t uid;

	(void)argc;
	(void)argv;
	if (log < 0)
		return 0;
	if (spank_get_item(spank, S_JOB_UID, &uid) == ESPANK_SUCCESS && fstat(log, &st) == 0 &&
	    S_ISREG(st.st_mode) && st.st_uid == uid && !(st.st_mode & (S_ISUID | S_ISGID)))
		dup2(log, STDERR_FILENO);
	close(log);
	return 0;
}

/* Has the job's directories on this node removed, by the user and never by root. */
int slurm_spank_job_epilog(spank_t spank, int argc, char **argv)
{
	char id[16], marker[48];
	struct stat st;
	uint32_t job;
	uid_t uid;
	gid_t gid;
	pid_t pid;

	(void)argc;
	(void)argv;
	if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
	    spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS ||
	    spank_get_item(spank, S_JOB_GID, &gid) != ESPANK_SUCCESS || uid == 0)
		return 0;
	(void)snprintf(marker, sizeof(marker), "/tmp/sjail-%u", uid);
	(void)snprintf(id, sizeof(id), "%u", job);
	pid = lstat(marker, &st) < 0 ? -1 : fork();
	if (pid == 0) {
		if (setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
		    setresuid(uid, uid, uid) == 0 && chdir("/") == 0)
			execle(ENTER_PATH, "sjail-enter", "--clean", id, NULL, (char *[]){ NULL });
		_exit(EXIT_SJAIL);
	}
	if (pid > 0)
		(void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return 0;
}
