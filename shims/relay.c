/* What the shim does while the real program runs: signals, terminal input, and a command. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "shims/protocol.h"
#include "shims/shim.h"

static const int relayed[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGUSR1,  SIGUSR2, SIGPIPE,
			       SIGALRM, SIGTERM, SIGCONT, SIGWINCH, SIGTSTP };

int relay_start(struct shim *shim, struct frame *frame, struct err *err)
{
	sigset_t set;

	if (frame->fd_count) {
		fd_release(&shim->input);
		shim->input = take_fd(&frame->fds[0]);
		fcntl(shim->input, F_SETFL, O_NONBLOCK);
	}
	if (shim->signals >= 0)
		return 0;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	(void)signal(SIGCHLD, SIG_DFL);
	/* Ignored signals are relayed too: srun takes them whatever it inherits. */
	for (size_t i = 0; i < ARRAY_LEN(relayed); i++)
		sigaddset(&set, relayed[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	shim->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return shim->signals < 0 ? err_errno(err, "cannot watch for signals") : 0;
}

static void give_terminal(pid_t group)
{
	sighandler_t before = signal(SIGTTOU, SIG_IGN);

	tcsetpgrp(STDIN_FILENO, group);
	(void)signal(SIGTTOU, before);
}

int relay_run(struct shim *shim, struct frame *frame, struct err *err)
{
	auto_free char *path = frame_str(frame);
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *cwd = NULL;

	frame_list(frame, &argv);
	frame_list(frame, &env);
	cwd = frame_str(frame);
	shim->command_leads = frame_int(frame);
	shim->command_on_tty = shim->command_leads && tcgetpgrp(STDIN_FILENO) == getpgrp();
	shim->command = fork();
	if (shim->command < 0)
		return err_errno(err, "cannot run %s", path);
	if (shim->command > 0)
		return 0;
	if (shim->command_leads)
		setpgid(0, 0);
	if (shim->command_on_tty)
		give_terminal(getpid());
	signals_reset();
	if (chdir(cwd) == 0)
		execvpe(path, strv_array(&argv), strv_array(&env));
	(void)fprintf(stderr, "%s: error: Unable to exec command \"%s\": %s\n",
		      program_invocation_short_name, path, strerror(errno));
	_exit(1);
}

static void reap(struct shim *shim)
{
	int status;

	if (shim->command <= 0 || waitpid(shim->command, &status, WNOHANG) != shim->command)
		return;
	if (shim->command_on_tty)
		give_terminal(getpgrp());
	shim->command = 0;
	wire_send_int(shim->socket, SHIM_RAN, status);
}

/* Stops as SIGTSTP would, and the real program with it. The SIGCONT that ends it is relayed. */
static void suspend(const struct shim *shim)
{
	sigset_t only, arrived;

	wire_send_int(shim->socket, SHIM_SIGNAL, SIGSTOP);
	sigemptyset(&only);
	sigaddset(&only, SIGTSTP);
	(void)raise(SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
	/* An orphaned process group is not stopped, so no SIGCONT comes. */
	if (sigpending(&arrived) == 0 && !sigismember(&arrived, SIGCONT))
		wire_send_int(shim->socket, SHIM_SIGNAL, SIGCONT);
}

static void take_signal(struct shim *shim)
{
	struct signalfd_siginfo info;

	if (read(shim->signals, &info, sizeof(info)) != (ssize_t)sizeof(info))
		return;
	if (info.ssi_signo == SIGCHLD)
		reap(shim);
	else if (info.ssi_signo == SIGTSTP)
		suspend(shim);
	else if (info.ssi_signo != SIGPIPE || info.ssi_pid != (uint32_t)getpid())
		wire_send_int(shim->socket, SHIM_SIGNAL, info.ssi_signo);
}

/* Only a process in the terminal's session obeys job control, so the shim does the reading. */
static void copy_input(struct shim *shim)
{
	ssize_t done;

	if (!shim->pending.len) {
		done = buf_read_some(&shim->pending, STDIN_FILENO);
	} else {
		done = write(shim->input, shim->pending.data, shim->pending.len);
		if (done > 0)
			buf_consume(&shim->pending, (size_t)done);
	}
	if (done == 0 || (done < 0 && errno != EAGAIN))
		fd_release(&shim->input);
}

int relay_wait(struct shim *shim, struct err *err)
{
	while (shim->signals >= 0) {
		struct pollfd watched[] = { { .fd = shim->socket, .events = POLLIN },
					    { .fd = shim->signals, .events = POLLIN },
					    { .fd = -1, .events = POLLIN } };

		if (shim->input >= 0 && shim->pending.len)
			watched[2] = (struct pollfd){ .fd = shim->input, .events = POLLOUT };
		else if (shim->input >= 0 && shim->command == 0)
			watched[2].fd = STDIN_FILENO;
		if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1)) < 0)
			return err_errno(err, "cannot wait for the chaperon");
		if (watched[1].revents)
			take_signal(shim);
		else if (watched[0].revents)
			break;
		else if (watched[2].revents)
			copy_input(shim);
	}
	return 0;
}
