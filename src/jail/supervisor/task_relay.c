#include "jail/supervisor/task_relay.h"

#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/path.h"
#include "jail/message.h"
#include "jail/relocation.h"
#include "jail/supervisor/lost_mounts.h"
#include "jail/supervisor/stop_signal.h"

enum {
	POLL_INIT,
	POLL_SIGNALS,
	POLL_INPUT,
	POLL_MOUNTS,
	POLL_TERMINAL,
	POLL_HELPERS = POLL_TERMINAL + TERMINAL_POLL_COUNT,
	POLL_CHANNEL = POLL_HELPERS + HELPER_COUNT,
	POLL_COUNT = POLL_CHANNEL + CHANNEL_SIDES,
};

/* Puts a terminal of the jail's in place of each outer one. Returns its task's side. */
static int replace_terminal(struct task_relay *relay, struct launch *launch, struct err *err)
{
	struct terminal *terminal = &relay->terminal;
	auto_frame struct frame frame = { 0 };
	unsigned int number;
	int slave;

	(void)wire_send(relay->init, MESSAGE_TERMINAL, NULL, NULL, 0);
	if (message_expect(relay->init, MESSAGE_TERMINAL, &frame, err) < 0)
		return -1;
	slave = terminal_attach(terminal, frame.fd_count ? take_fd(&frame.fds[0]) : -1);
	if (slave < 0)
		return err_errno(err, "cannot set up the jail's terminal");
	for (size_t i = 0; i < launch->fd_count; i++)
		if (isatty(launch->fds[i]))
			launch->fds[i] = slave;
	launch->terminal = slave;
	launch->foreground = terminal->grabbed;
	if (ioctl(terminal->master, TIOCGPTN, &number) == 0)
		env_setf(&launch->env, "SJAIL_TTY", "/dev/pts/%u", number);
	return slave;
}

int task_relay_start(struct task_relay *relay, struct launch *launch, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	auto_fd int slave = -1;

	relay->terminal = (struct terminal)TERMINAL_NONE;
	env_unset(&launch->env, "SJAIL_TTY");
	if (launch->argv.n && path_within(launch->argv.v[0], INSIDE_DIR))
		relocation_carry_path(&launch->argv.v[0], NULL, launch->env.v);
	if (terminal_open(&relay->terminal)) {
		slave = replace_terminal(relay, launch, err);
		if (slave < 0)
			return -1;
	}
	if (launch_send(relay->init, MESSAGE_LAUNCH, launch, err) < 0)
		return -1;
	return message_expect(relay->init, MESSAGE_STARTED, &frame, err);
}

/* Returns true once continued; false if no shell could continue us, so the kernel refused. */
static bool stop_self(int number, bool whole_job)
{
	const struct timespec now = { 0 };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	kill(whole_job ? 0 : getpid(), number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGCONT);
	return sigtimedwait(&set, NULL, &now) == SIGCONT;
}

static void task_stopped(struct task_relay *relay, int number)
{
	struct terminal *terminal = &relay->terminal;
	bool for_terminal = number == SIGTTIN || number == SIGTTOU;
	bool continued;

	/* With no job control outside, stopping and continuing is the jail's own affair. */
	if (terminal->master < 0 && !relay->asked_to_stop)
		return;
	relay->asked_to_stop = false;
	if (for_terminal) {
		terminal->wanted = true;
		terminal_update(terminal);
	}
	if (!for_terminal || !terminal->grabbed) {
		terminal_release(terminal);
		/* Only the user's own key may reach the other processes of the outer job. */
		continued = stop_self(for_terminal ? number : SIGTSTP, terminal->typed_suspend);
		terminal->typed_suspend = false;
		if (!continued && for_terminal)
			terminal_close(terminal);
		terminal_update(terminal);
		if (!continued && number == SIGSTOP)
			return;
	}
	(void)wire_send_int(relay->init, MESSAGE_RESUME, terminal->grabbed);
}

static int take_stop(struct task_relay *relay, struct err *err)
{
	if (relay->told_to_end)
		return clock_ms() - relay->told_to_end < STOP_GRACE_MS ? 0 : stop_signal_fail(err);
	relay->told_to_end = clock_ms();
	(void)wire_send_int(relay->init, MESSAGE_SIGNAL, -SIGTERM);
	return 0;
}

static int take_signal(struct task_relay *relay, int signals, struct err *err)
{
	struct signalfd_siginfo info;
	bool to_group;
	int number;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		return 0;
	number = (int)info.ssi_signo;
	if (number == SIGCHLD)
		return relay->jail ? jail_reap(relay->jail, err) : 0;
	if (number == STOP_SIGNAL && info.ssi_code == SI_QUEUE && relay->jail)
		return take_stop(relay, err);
	if (number == SIGPIPE && info.ssi_pid == (uint32_t)getpid())
		return 0;
	if (number == SIGWINCH) {
		terminal_resize(&relay->terminal);
		if (relay->terminal.grabbed)
			return 0;
	}
	if (number == SIGINT && info.ssi_code == SI_KERNEL)
		relay->interrupted = true;
	if (number == SIGCONT)
		terminal_update(&relay->terminal);
	if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) {
		relay->asked_to_stop = true;
		number = SIGTSTP;
	}
	/* What a terminal or a shell sends to a whole job goes to the task's whole job. */
	to_group = info.ssi_code == SI_KERNEL || number == SIGINT || number == SIGQUIT ||
		   number == SIGTSTP || number == SIGCONT;
	/* Slurm signals a task's relay itself only when it means a whole group, or every process.
	 */
	to_group |= !relay->jail && info.ssi_pid != (uint32_t)getppid();
	(void)wire_send_int(relay->init, MESSAGE_SIGNAL, to_group ? -number : number);
	return 0;
}

static int receive_status(const struct task_relay *relay, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	if (message_expect(relay->init, MESSAGE_STATUS, &frame, err) < 0)
		return -1;
	return (int)frame_int(&frame) & 0xffff;
}

int task_relay_wait(struct task_relay *relay, struct err *err)
{
	auto_fd int signals = -1;
	sigset_t all;

	sigfillset(&all);
	signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0)
		return err_errno(err, "cannot watch for signals");
	for (;;) {
		struct pollfd fds[POLL_COUNT] = { [POLL_INIT] = { relay->init, POLLIN, 0 },
						  [POLL_SIGNALS] = { signals, POLLIN, 0 } };
		int status, timeout = -1;

		fds[POLL_MOUNTS] = (struct pollfd){ lost_mounts_fd(relay->jail), POLLIN, 0 };
		fds[POLL_INPUT] = input_watch(&relay->input);
		terminal_watch(&relay->terminal, fds + POLL_TERMINAL);
		if (relay->jail) {
			helpers_watch(relay->jail->helpers, fds + POLL_HELPERS);
			timeout = channel_watch(&relay->channel, fds + POLL_CHANNEL);
		}
		if (poll(fds, relay->jail ? POLL_COUNT : POLL_HELPERS, timeout) < 0 &&
		    errno != EINTR)
			return err_errno(err, "cannot wait for the jail");
		if (fds[POLL_MOUNTS].revents && lost_mounts_serve(relay->jail, -1, err) < 0)
			return -1;
		input_fill(&relay->input, fds + POLL_INPUT);
		terminal_relay(&relay->terminal, fds + POLL_TERMINAL);
		if (relay->jail) {
			helpers_serve(relay->jail->helpers, fds + POLL_HELPERS);
			channel_serve(&relay->channel, fds + POLL_CHANNEL);
		}
		if (fds[POLL_SIGNALS].revents && take_signal(relay, signals, err) < 0)
			return -1;
		if (!fds[POLL_INIT].revents)
			continue;
		status = receive_status(relay, err);
		if (status < 0 || !WIFSTOPPED(status))
			return relay->told_to_end ? stop_signal_fail(err) : status;
		if (!relay->told_to_end)
			task_stopped(relay, WSTOPSIG(status));
	}
}
