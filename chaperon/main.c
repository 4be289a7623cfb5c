/* sjail-chaperon: serves a jail's Slurm requests from outside it, each in a process of its own. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "chaperon/budget/left.h"
#include "chaperon/call/throttle.h"
#include "chaperon/dispatch.h"
#include "chaperon/prefault.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/release.h"
#include "chaperon/submit/hook.h"
#include "chaperon/submit/submit.h"

#define REQUESTS_MAX 1024 /* at once; a running srun is one */
#define HEAD_START_MS 2	  /* of a request, before the next spare takes a core from it */
#define SHUTDOWN_MS 6000

static volatile sig_atomic_t children; /* those that serve a request, and the spare */

static void reap(int number)
{
	int saved = errno;

	(void)number;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		children--;
	errno = saved;
}

/* Returns the next connection, or -1 if there is none or it is another user's. */
static int take_connection(void)
{
	auto_fd int socket = accept4(HELPER_FD_LISTEN, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    peer.uid != getuid())
		return -1;
	return take_fd(&socket);
}

__attribute__((noreturn)) static void serve_one(const struct policy *policy, pid_t parent, int idle)
{
	struct pollfd watched[] = { { HELPER_FD_LISTEN, POLLIN, 0 },
				    { HELPER_FD_LIFELINE, POLLIN, 0 } };
	int socket = -1;

	(void)signal(SIGCHLD, SIG_DFL);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(0);
	if (poll(watched, ARRAY_LEN(watched), 0) == 0)
		prefault();
	while (socket < 0) {
		if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1)) < 0 ||
		    watched[1].revents)
			_exit(0);
		socket = take_connection();
	}
	prctl(PR_SET_PDEATHSIG, 0);
	close(HELPER_FD_LISTEN);
	close(HELPER_FD_LIFELINE);
	close(idle);
	dispatch(policy, socket);
	_exit(0);
}

/*
 * The process for the next request is made before that comes, since a fork and its page faults are
 * most of what a request costs. Returns a pipe that hangs up once it is busy or dead, or -1.
 */
static int start_spare(const struct policy *policy)
{
	pid_t parent = getpid(), pid;
	int ends[2];

	if (children >= REQUESTS_MAX || pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	pid = fork();
	if (pid == 0) {
		close(ends[0]);
		serve_one(policy, parent, ends[1]);
	}
	close(ends[1]);
	if (pid < 0)
		fd_release(&ends[0]);
	children += pid > 0;
	return ends[0];
}

/* @stale says why no request can be served, if Slurm is of another release. */
static void keep_a_spare(const struct policy *policy, const char *stale, const sigset_t *waiting)
{
	static const char busy[] = "too many Slurm commands run at once in this jail\n"
				   "  fix: wait for some to end";
	static const char no_process[] = "cannot start a process for this command\n"
					 "  fix: " ERR_PROCESS_LIMIT_REMEDY;
	struct pollfd watched[] = { { -1, POLLIN, 0 }, { HELPER_FD_LIFELINE, POLLIN, 0 } };
	auto_fd int spare = -1;

	while (!watched[1].revents) {
		auto_fd int socket = -1;

		if (spare < 0 && !stale)
			spare = start_spare(policy);
		watched[0].fd = spare < 0 ? HELPER_FD_LISTEN : spare;
		if (ppoll(watched, ARRAY_LEN(watched), NULL, waiting) <= 0 || !watched[0].revents)
			continue;
		if (spare >= 0) {
			fd_release(&spare);
			fd_wait(HELPER_FD_LISTEN, POLLIN, HEAD_START_MS);
			continue;
		}
		/* What kept a spare from starting may have passed. */
		if (!stale)
			spare = start_spare(policy);
		if (spare < 0 && (socket = take_connection()) >= 0)
			dispatch_turn_away(socket, stale			    ?:
							   children >= REQUESTS_MAX ? busy :
										      no_process);
	}
}

static void turn_all_away(int listener, const struct err *why)
{
	auto_free char *message = xasprintf("%s\n  fix: %s", why->cause, why->remedy);

	for (int i = 0; i < REQUESTS_MAX && fd_wait(listener, POLLIN, 0) > 0; i++) {
		auto_fd int socket = take_connection();

		if (socket >= 0)
			dispatch_turn_away(socket, message);
	}
}

/* Getting ready reads the state directory. The jail's next command starts a new chaperon. */
static const struct stall_watch stall_at_start = { .fd = -1,
						   .prefix = "sjail-chaperon",
						   .remedy = STALL_REMEDY,
						   .give_up_seconds = STALL_SECONDS,
						   .before_exit = turn_all_away,
						   .socket = HELPER_FD_LISTEN };

static int serve(const struct policy *policy)
{
	/* A site may have Slurm signal every process of a step; these are for the job. */
	static const int ignored[] = {
		SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGTERM
	};
	const struct timespec pause = { 0, 100000000 };
	auto_free char *stale = NULL;
	sigset_t child, others;
	long long deadline;
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
		(void)signal(ignored[i], SIG_IGN);
	stall_watchdog_suspect(policy->state_dir);
	stall_watchdog_start(&stall_at_start);
	if (release_check(policy, &err) < 0)
		stale = xasprintf("%s\n  fix: %s", err.cause, err.remedy);
	else /* Once, for all requests. If it fails, each of them says why. */
		slurm_ready(&err);
	submit_init(policy);
	stall_watchdog_stop();
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, &others);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap }, NULL);
	keep_a_spare(policy, stale, &others);
	/* The shims died with the jail, so each request is ending its client. */
	for (deadline = clock_ms() + SHUTDOWN_MS; children > 0 && clock_ms() < deadline;)
		ppoll(NULL, 0, &pause, &others);
	throttle_flush(policy);
	return 0;
}

static int run(int argc, char **argv, struct err *err)
{
	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	bool serves = argc == 2 && streq(argv[1], "--serve");

	if (!serves && !(argc == 3 && streq(argv[1], "--describe"))) {
		err_set(err, "this program is started by sjail");
		return err_remedy(err, "run sjail, and use Slurm's commands inside it");
	}
	if (policy_from_fd(&policy, HELPER_FD_POLICY, err) < 0)
		return -1;
	close(HELPER_FD_POLICY);
	prctl(PR_SET_DUMPABLE, 0);
	umask(077);
	if (!serves && streq(argv[2], "budget"))
		return budget_print_left(&policy, err);
	if (!serves)
		return describe(&policy, argv[2], err);
	return throttle_init(err) < 0 ? -1 : serve(&policy);
}

int main(int argc, char **argv)
{
	struct err err = { 0 };

	if (getenv(HOOK_VARIABLE))
		hook_main();
	if (run(argc, argv, &err) == 0)
		return 0;
	err_report(STDERR_FILENO, "sjail-chaperon", &err);
	return EXIT_SJAIL;
}
