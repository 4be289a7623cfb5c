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
#include "base/text.h"
#include "chaperon/dispatch.h"
#include "chaperon/query/query.h"
#include "chaperon/release.h"
#include "chaperon/submit/hook.h"
#include "chaperon/submit/submit.h"

#define REQUESTS_MAX 1024 /* at once; a running srun is one */
#define SHUTDOWN_MS 6000

static volatile sig_atomic_t serving;
static char *stale; /* why no request can be served, if Slurm is of another release */

static void reap(int number)
{
	int saved = errno;

	(void)number;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		serving--;
	errno = saved;
}

static bool is_own_user(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       peer.uid == getuid();
}

static void take_connection(const struct policy *policy)
{
	auto_fd int socket = accept4(HELPER_FD_LISTEN, NULL, NULL, SOCK_CLOEXEC);
	pid_t pid;

	if (socket < 0 || !is_own_user(socket))
		return;
	if (stale) {
		dispatch_turn_away(socket, stale);
		return;
	}
	pid = serving < REQUESTS_MAX ? fork() : -1;
	if (pid < 0) {
		dispatch_turn_away(socket, "too many Slurm commands run at once in this jail\n"
					   "  fix: wait for some to end");
	} else if (pid > 0) {
		serving++;
	} else {
		(void)signal(SIGCHLD, SIG_DFL);
		close(HELPER_FD_LISTEN);
		close(HELPER_FD_LIFELINE);
		dispatch(policy, socket);
		_exit(0);
	}
}

static int serve(const struct policy *policy)
{
	/* A site may have Slurm signal every process of a step; these are for the job. */
	static const int ignored[] = {
		SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGTERM
	};
	struct pollfd watched[] = { { HELPER_FD_LISTEN, POLLIN, 0 },
				    { HELPER_FD_LIFELINE, POLLIN, 0 } };
	const struct timespec pause = { 0, 100000000 };
	sigset_t child, others;
	long long deadline;
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
		(void)signal(ignored[i], SIG_IGN);
	if (release_check(policy, &err) < 0)
		stale = xasprintf("%s\n  fix: %s", err.cause, err.remedy);
	else /* Once, for all requests. If it fails, each of them says why. */
		slurm_ready(&err);
	submit_init();
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, &others);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap }, NULL);
	while (!watched[1].revents)
		if (ppoll(watched, ARRAY_LEN(watched), NULL, &others) > 0 && watched[0].revents)
			take_connection(policy);
	/* The shims died with the jail, so each request is ending its client. */
	for (deadline = clock_ms() + SHUTDOWN_MS; serving > 0 && clock_ms() < deadline;)
		ppoll(NULL, 0, &pause, &others);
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
	return serves ? serve(&policy) : describe(&policy, argv[2], err);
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
