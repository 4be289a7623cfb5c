#include "job/enter/group.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/spawn.h"

__attribute__((noreturn)) static void pass_signals(pid_t parent, pid_t leader)
{
	sigset_t all;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    fd_close_from(0, NULL, 0) < 0)
		_exit(EXIT_SJAIL);
	sigfillset(&all);
	for (;;) {
		int number = sigwaitinfo(&all, NULL);

		if (number > 0)
			killpg(leader, number);
	}
}

int group_watch(struct group *group, pid_t leader)
{
	pid_t parent = getpid(), sentry = fork();

	if (sentry == 0)
		pass_signals(parent, leader);
	if (sentry < 0)
		return -1;
	*group = (struct group){ leader, sentry };
	return 0;
}

void group_check(struct group *group)
{
	int status;

	if (!group->sentry || waitpid(group->sentry, &status, WNOHANG | WUNTRACED) <= 0)
		return;
	if (!WIFSTOPPED(status))
		group->sentry = 0;
	if (!WIFEXITED(status))
		killpg(group->leader, WIFSTOPPED(status) ? SIGSTOP : SIGKILL);
}

void group_release(struct group *group)
{
	if (!group->sentry)
		return;
	kill(group->sentry, SIGKILL);
	spawn_wait(group->sentry);
	group->sentry = 0;
}
