/* Reading the job's environment, and having sjail-enter do what root must not. */
#include <errno.h>
#include <grp.h>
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

/* slurmstepd may have changed its effective user already. */
static bool become(uid_t uid, gid_t gid)
{
	if (getuid() != 0)
		return true;
	return seteuid(0) == 0 && setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
	       setresuid(uid, uid, uid) == 0;
}

int run_enter(spank_t spank, const char *const *argv)
{
	int status;
	uid_t uid;
	gid_t gid;
	pid_t pid;

	if (spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS ||
	    spank_get_item(spank, S_JOB_GID, &gid) != ESPANK_SUCCESS || uid == 0)
		return -1;
	pid = fork();
	if (pid == 0) {
		/* The user can trace it, so it gets none of slurmstepd's descriptors. */
		if (fd_close_from(0, NULL, 0) == 0 && fd_fill_stdio() == 0 && become(uid, gid) &&
		    chdir("/") == 0)
			execve(ENTER_PATH, (char *const *)argv, (char *[]){ NULL });
		_exit(EXIT_SJAIL);
	}
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
