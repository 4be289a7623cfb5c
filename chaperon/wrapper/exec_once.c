#include "chaperon/wrapper/exec_once.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * The filter refuses execve, so the client itself is started by execveat. It refuses mkstemp(3)
 * too, by which a PMI2 spawn of several commands would leave the task's text in the host's /tmp.
 */
int exec_once(const char *path, char *const *argv, char *const *env, struct err *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (!filter || seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(execve), 0) < 0 ||
	    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(openat), 1,
			     SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT | O_EXCL, O_CREAT | O_EXCL)) < 0 ||
	    seccomp_load(filter) < 0)
		return err_set(err, "cannot keep %s from starting other programs", path);
	syscall(SYS_execveat, AT_FDCWD, path, argv, env, 0);
	return err_errno(err, "cannot run %s", path);
}
