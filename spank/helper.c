/* Reading the job's environment, and having sjail-enter do what root must not. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/err.h"
#include "base/fd.h"
#include "base/layout.h"
#include "spank/parts.h"

const char *job_getenv(spank_t spank, const char *name)
{
	size_t length = strlen(name);
	char **env = NULL;

	if (!spank_remote(spank))
		return getenv(name);
	if (spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
		return NULL;
	for (; env && *env; env++)
		if (strncmp(*env, name, length) == 0 && (*env)[length] == '=')
			return *env + length + 1;
	return NULL;
}

/* The groups are those that Slurm gives the job. slurmstepd may have changed its effective user. */
static bool become(spank_t spank, uid_t uid, gid_t gid)
{
	gid_t *groups = NULL;
	int count = 0;

	if (getuid() != 0)
		return true;
	if (spank_context() == S_CTX_REMOTE)
		spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &count);
	return seteuid(0) == 0 && setgroups((size_t)count, groups) == 0 &&
	       setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0;
}

/* The user can trace it, so it gets none of slurmstepd's descriptors. */
static bool keep_only(int input, int errors)
{
	const int kept[] = { STDERR_FILENO, STDIN_FILENO };

	return (input < 0 || dup2(input, STDIN_FILENO) == STDIN_FILENO) &&
	       dup2(errors, STDERR_FILENO) == STDERR_FILENO &&
	       fd_close_from(0, kept, input < 0 ? 1 : 2) == 0 && fd_fill_stdio() == 0;
}

/* These bytes are the user's to choose, and go into root's log. */
static void read_printable(int fd, char said[REASON_SIZE])
{
	ssize_t length = read(fd, said, REASON_SIZE - 1);

	said[length > 0 ? length : 0] = '\0';
	for (; *said; said++)
		if (*said < ' ' || *said > '~')
			*said = '?';
}

int run_enter(spank_t spank, const struct errand *errand, char said[REASON_SIZE])
{
	auto_fd int reader = -1, writer = -1;
	int status, ends[2];
	uid_t uid;
	gid_t gid;
	pid_t pid;

	said[0] = '\0';
	if (spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS ||
	    spank_get_item(spank, S_JOB_GID, &gid) != ESPANK_SUCCESS || uid == 0 ||
	    pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	reader = ends[0];
	writer = ends[1];
	pid = fork();
	if (pid == 0) {
		if (keep_only(errand->input, writer) && become(spank, uid, gid) && chdir("/") == 0)
			execve(ENTER_PATH, (char *const *)errand->argv, (char *[]){ NULL });
		_exit(EXIT_SJAIL);
	}
	fd_release(&writer);
	/* The user can stop or trace it, so that waitpid() never returns. This awaits the pipe's
	 * end. */
	if (pid > 0 && errand->seconds) {
		if (fd_wait(reader, 0, errand->seconds * 1000) <= 0)
			kill(pid, SIGKILL);
		waitpid(pid, NULL, WNOHANG);
		return -1;
	}
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -1;
	read_printable(reader, said);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
