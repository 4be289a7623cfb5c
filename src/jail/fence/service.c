#include "jail/fence/service.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/err.h"
#include "base/fd.h"

#define THREAD_STACK_BYTES (512UL << 10)

pid_t service_fork(const int *keep, size_t count)
{
	pid_t parent = getpid(), pid;
	sigset_t all, before;
	struct rlimit files;

	/* Slurm may send a job's signal to every process of the step. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = fork();
	if (pid != 0) {
		pthread_sigmask(SIG_SETMASK, &before, NULL);
		return pid;
	}
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || setsid() < 0 || chdir("/") < 0 ||
	    fd_close_from(0, keep, count) < 0 || fd_fill_stdio() < 0)
		_exit(EXIT_SJAIL);
	(void)signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_NAME, "sjail-fence");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	return 0;
}

int service_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t unused;
	int failure;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	failure = pthread_create(thread ? thread : &unused, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	return failure;
}
