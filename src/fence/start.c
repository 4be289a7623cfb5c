/*
 * Starts sjail-fence. It is a program of its own, so that its memory holds neither sjail's
 * environment nor the credentials that were read for the proxy.
 */
#include "fence/start.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/file_guard.h"
#include "fence/handlers.h"
#include "fence/pmix.h"

#define FENCE_PATH PKGLIBEXECDIR "/sjail-fence"

static int execute(const struct fence_hooks *hooks, int *channel, struct err *err)
{
	(void)signal(SIGCHLD, SIG_DFL);
	if (hooks && hooks->start(hooks->context, err) < 0)
		return -1;
	if (setsid() < 0 || chdir("/") < 0 || dup2(*channel, START_FD) < 0)
		return err_errno(err, "cannot set up the fence's process");
	*channel = START_FD;
	if (fcntl(START_FD, F_SETFD, 0) < 0 || fd_close_from(0, channel, 1) < 0 ||
	    fd_fill_stdio() < 0)
		return err_errno(err, "cannot set up the fence's process");
	execve(FENCE_PATH, (char *[]){ "sjail-fence", NULL }, (char *[]){ NULL });
	err_errno(err, "cannot run " FENCE_PATH);
	return err_remedy(err, "install sjail again");
}

static pid_t fork_and_execute(const struct fence_hooks *hooks, int *channel)
{
	pid_t parent = getpid(), pid;
	struct err err = { 0 };
	sigset_t all, before;

	/* They stay blocked, since Slurm may send a job's signal to every process of the step. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = spawn_fork(channel);
	if (pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent) {
			int result = execute(hooks, channel, &err);

			spawn_report(*channel, result, &err);
		}
		_exit(EXIT_SJAIL);
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return pid;
}

static void put_spec(struct buf *body, const struct fence_spec *spec)
{
	static const struct guard none;
	const struct guard *guard = spec_guard(spec) ?: &none;

	wire_put_list(body, spec->helper_env);
	wire_put_int(body, spec->in_job);
	wire_put_int(body, spec->private);
	wire_put_int(body, spec->hooks != NULL);
	wire_put_int(body, guard != &none);
	wire_put_list(body, guard->writable.v);
	wire_put_list(body, guard->visible.v);
	wire_put_list(body, guard->hidden.v);
}

static pid_t start(const struct fence_spec *spec, enum fence_role role, int jail, struct err *err)
{
	auto_buf struct buf body = { 0 };
	auto_fd int channel = -1;
	pid_t pid = fork_and_execute(spec->hooks, &channel);
	auto_fd int policy = pid < 0 ? -1 : policy_to_fd(spec->policy, err);
	const int fds[] = {
		[START_POLICY] = policy, [START_JAIL] = jail, [START_PROXY] = spec->proxy
	};

	if (pid < 0)
		return err_errno(err, "cannot start the fence's process");
	put_spec(&body, spec);
	if (policy >= 0) {
		/* If this fails, the report says why. */
		(void)wire_send(channel, role, &body, fds, START_PROXY + (spec->proxy >= 0));
		shutdown(channel, SHUT_WR);
		if (spawn_await_report(channel, err) == 0)
			return pid;
	}
	kill(pid, SIGKILL);
	spawn_wait(pid);
	return -1;
}

static char choose_entry(const struct fence_spec *spec)
{
	struct err ignored;
	char flags = 0;

	if (fence_notifies(!spec_guard(spec), &ignored) == 0)
		flags |= ENTER_NOTIFY;
	if (datagrams_are_kept_in(spec))
		flags |= ENTER_FREE_DATAGRAMS;
	/* The Landlock backend has that scope already, and a second layer would refuse renames. */
	if (datagrams_use_landlock(spec) && !spec_guard(spec))
		flags |= ENTER_SCOPED;
	return flags;
}

pid_t fence_start(const struct fence_spec *spec, int *control, struct err *err)
{
	const char flags = choose_entry(spec);
	auto_fd int outside = -1;
	auto_fd int inside = -1;
	int ends[2];
	pid_t pid;

	if (pmix_close_side_door(spec->helper_env, err) < 0)
		return -1;
	/* Packets, so that the frames of many tasks cannot mix. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot start the network fence");
	outside = ends[0];
	inside = ends[1];
	if (fd_write_all(outside, &flags, 1) < 0)
		return err_errno(err, "cannot start the network fence");
	pid = start(spec, ROLE_FENCE, outside, err);
	if (pid > 0)
		*control = take_fd(&inside);
	return pid;
}

pid_t fence_relay_start(const struct fence_spec *spec, int inside, struct err *err)
{
	pid_t pid = start(spec, ROLE_RELAY, inside, err);

	return pid < 0 ? err_prefix(err, "cannot serve network.direct") : pid;
}
