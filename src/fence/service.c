#include "fence/service.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"

#define THREAD_STACK_BYTES (512UL << 10)

static int become(const struct service *service, int report, struct err *err)
{
	int keep[ARRAY_LEN(service->keep) + 1] = { report };
	struct rlimit files;
	size_t count = 1;

	for (size_t i = 0; i < ARRAY_LEN(service->keep); i++)
		if (service->keep[i] >= 0)
			keep[count++] = service->keep[i];
	(void)signal(SIGCHLD, SIG_DFL);
	if (service->inherit && service->inherit(service->context, err) < 0)
		return -1;
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || setsid() < 0 || chdir("/") < 0 ||
	    fd_close_from(0, keep, count) < 0 || fd_fill_stdio() < 0)
		return err_errno(err, "cannot set up the fence's process");
	prctl(PR_SET_NAME, "sjail-fence");
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	return service->prepare ? service->prepare(service->context, err) : 0;
}

static void __attribute__((noreturn)) serve(const struct service *service, pid_t parent, int report)
{
	struct err err = { 0 };

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(EXIT_SJAIL);
	if (spawn_report(report, become(service, report, &err), &err) == 0) {
		close(report);
		service->run(service->context);
	}
	_exit(EXIT_SJAIL);
}

pid_t service_start(const struct service *service, struct err *err)
{
	pid_t parent = getpid(), pid;
	auto_fd int report = -1;
	sigset_t all, before;

	/* Slurm may send a job's signal to every process of the step. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = spawn_fork(&report);
	if (pid == 0)
		serve(service, parent, report);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (pid < 0)
		return err_errno(err, "cannot start the fence's process");
	if (spawn_await_report(report, err) == 0)
		return pid;
	spawn_wait(pid);
	return -1;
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
