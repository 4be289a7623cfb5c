#include "base/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"

#define END_PAUSE_US_MIN 20
#define END_PAUSE_US_MAX 20000

void signals_reset(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Copies go out of the way first, since a source may be another descriptor's destination. */
static int place_fds(const struct spawn *spawn, int report)
{
	int copies[SPAWN_FDS_MAX];

	for (size_t i = 0; i < SPAWN_FDS_MAX; i++) {
		int source = i < spawn->fd_count ? spawn->fds[i] : -1;

		copies[i] = source < 0 ? -1 : fcntl(source, F_DUPFD_CLOEXEC, SPAWN_FDS_MAX);
		if (source >= 0 && copies[i] < 0)
			return -1;
	}
	for (int i = 0; i < SPAWN_FDS_MAX; i++) {
		if (copies[i] < 0)
			close(i);
		else if (dup2(copies[i], i) < 0)
			return -1;
	}
	return fd_fill_stdio() < 0 ? -1 : fd_close_from(SPAWN_FDS_MAX, &report, 1);
}

static int become(const struct spawn *spawn, pid_t parent, int report, struct err *err)
{
	static char *const no_env[] = { NULL };
	const char *cwd = spawn->cwd ? spawn->cwd : "/";

	if (spawn->new_session && setsid() < 0)
		return err_errno(err, "cannot start a session for %s", spawn->path);
	if (spawn->death_signal &&
	    (prctl(PR_SET_PDEATHSIG, spawn->death_signal) < 0 || getppid() != parent))
		return err_set(err, "cannot tie %s to its parent", spawn->path);
	if (place_fds(spawn, report) < 0)
		return err_errno(err, "cannot set up descriptors for %s", spawn->path);
	if (chdir(cwd) < 0)
		return err_errno(err, "cannot enter %s", cwd);
	signals_reset();
	if (spawn->prepare && spawn->prepare(spawn, err) < 0)
		return -1;
	execve(spawn->path, spawn->argv, spawn->env ? spawn->env : no_env);
	return err_errno(err, "cannot run %s", spawn->path);
}

/* Signals stay blocked until become() has reset their handlers, which must not run in our memory.
 */
static pid_t start_child(const struct spawn *spawn, int report, struct err *err)
{
	pid_t parent = getpid(), pid;
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	pid = spawn->shares_memory ? vfork() : fork();
	if (pid == 0) {
		become(spawn, parent, report, err);
		(void)fd_write_all(report, err, sizeof(*err));
		_exit(EXIT_SJAIL);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	sigprocmask(SIG_SETMASK, &before, NULL);
	return pid;
}

pid_t spawn_start(const struct spawn *spawn, struct err *err)
{
	auto_fd int listen = -1;
	auto_fd int report = -1;
	int ends[2];
	pid_t pid;

	if (spawn->path[0] != '/' || spawn->fd_count > SPAWN_FDS_MAX)
		return err_set(err, "cannot run %s: the request is malformed", spawn->path);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_errno(err, "cannot run %s", spawn->path);
	listen = ends[0];
	report = fcntl(ends[1], F_DUPFD_CLOEXEC, SPAWN_FDS_MAX);
	fd_release(&ends[1]);
	pid = report < 0 ? -1 : start_child(spawn, report, err);
	if (pid < 0)
		return err_errno(err, "cannot run %s", spawn->path);
	fd_release(&report);
	if (fd_read_full(listen, err, sizeof(*err)) == 0)
		return pid;
	spawn_wait(pid);
	return -1;
}

pid_t spawn_fork(int *channel)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	pid = fork();
	fd_release(&ends[pid != 0]);
	if (pid < 0)
		fd_release(&ends[0]);
	*channel = ends[pid == 0];
	return pid;
}

/* Success is said too: a process that the child forked may hold the socket open. */
int spawn_report(int channel, int result, const struct err *err)
{
	static const struct err none;

	return fd_write_all(channel, result < 0 ? err : &none, sizeof(*err)) < 0 ? -1 : result;
}

int spawn_await_report(int channel, struct err *err)
{
	struct err said;

	if (fd_read_full(channel, &said, sizeof(said)) != sizeof(said))
		return err_set(err, "a process of sjail's was killed at its start");
	if (!said.cause[0])
		return 0;
	*err = said;
	return -1;
}

/* The answer is not the exit status, which a caller that ignores SIGCHLD would not get. */
int spawn_probe(int (*probe)(struct err *err), struct err *err)
{
	auto_fd int channel = -1;
	pid_t pid = spawn_fork(&channel);
	int result;

	if (pid < 0)
		return err_errno(err, "cannot start a process");
	if (pid == 0)
		_exit(spawn_report(channel, probe(err), err) < 0);
	result = spawn_await_report(channel, err);
	spawn_wait(pid);
	return result;
}

int spawn_wait(pid_t pid)
{
	int status = 0;

	return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -1 : status;
}

/* For these two, a negative @deadline is none. */
static int drain(int fd, struct buf *out, size_t limit, long long deadline)
{
	ssize_t got;

	do {
		long long left = deadline - clock_ms();

		if (deadline >= 0 && (left <= 0 || fd_wait(fd, POLLIN, (int)left) <= 0)) {
			errno = ETIMEDOUT;
			return -1;
		}
		got = buf_read_some(out, fd);
		if (out->len > limit) {
			errno = EFBIG;
			return -1;
		}
	} while (got > 0);
	return (int)got;
}

/* A program may close its output long before it ends. This does not reap it. */
static int await_exit(pid_t pid, long long deadline)
{
	for (useconds_t pause = END_PAUSE_US_MIN; deadline >= 0;) {
		siginfo_t info = { 0 };

		if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid)
			break;
		if (clock_ms() >= deadline) {
			errno = ETIMEDOUT;
			return -1;
		}
		usleep(pause);
		if (pause < END_PAUSE_US_MAX)
			pause += pause / 2;
	}
	return 0;
}

int spawn_capture(const struct spawn *spawn, struct buf *out, size_t limit, int timeout_ms,
		  struct err *err)
{
	struct spawn piped = *spawn;
	auto_fd int output = -1;
	int fds[SPAWN_FDS_MAX], ends[2], status;
	long long deadline;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_errno(err, "cannot run %s", spawn->path);
	output = ends[0];
	for (size_t i = 0; i < SPAWN_FDS_MAX; i++)
		fds[i] = i < spawn->fd_count ? spawn->fds[i] : -1;
	fds[STDOUT_FILENO] = ends[1];
	piped.fds = fds;
	piped.fd_count = SPAWN_FDS_MAX;
	pid = spawn_start(&piped, err);
	close(ends[1]);
	if (pid < 0)
		return -1;
	deadline = timeout_ms < 0 ? -1 : clock_ms() + timeout_ms;
	if (drain(output, out, limit, deadline) < 0 || await_exit(pid, deadline) < 0) {
		err_errno(err, "cannot read the output of %s", spawn->path);
		kill(spawn->new_session ? -pid : pid, SIGKILL);
		spawn_wait(pid);
		return -1;
	}
	status = spawn_wait(pid);
	return status < 0 ? err_errno(err, "cannot wait for %s", spawn->path) : status;
}

int status_to_exit(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void exit_as(int wait_status)
{
	if (WIFSIGNALED(wait_status)) {
		const struct rlimit no_core = { 0, 0 };
		int number = WTERMSIG(wait_status);
		sigset_t only;

		setrlimit(RLIMIT_CORE, &no_core);
		prctl(PR_SET_DUMPABLE, 0);
		(void)signal(number, SIG_DFL);
		sigemptyset(&only);
		sigaddset(&only, number);
		sigprocmask(SIG_UNBLOCK, &only, NULL);
		kill(getpid(), number);
	}
	_exit(status_to_exit(wait_status));
}
