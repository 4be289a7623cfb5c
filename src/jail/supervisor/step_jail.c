/* The keeper of a job step's jail: it hands each task the way in, and ends after the last. */
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/socket.h"
#include "jail/message.h"
#include "jail/supervisor/aside_watcher.h"
#include "jail/supervisor/channel_server.h"
#include "jail/supervisor/instance.h"
#include "jail/supervisor/lost_mounts.h"

enum {
	POLL_INIT,
	POLL_SIGNALS,
	POLL_LISTENER,
	POLL_MOUNTS,
	POLL_HELPERS,
	POLL_CHANNEL = POLL_HELPERS + HELPER_COUNT,
	POLL_TASKS = POLL_CHANNEL + CHANNEL_SIDES,
};

struct keeper {
	struct jail jail;
	struct channel channel;
	struct pollfd *fds; /* the fixed entries, then one for each task */
	size_t count;
};

static int show_way_in(const struct jail *jail, int task, struct err *err)
{
	struct launch launch = jail->launch;
	auto_fd int ours = -1;
	auto_fd int theirs = -1;
	int ends[2];

	if (jail->namespace_count) {
		for (size_t i = 0; i < jail->namespace_count; i++)
			launch.fds[launch.fd_count++] = jail->namespaces[i];
		return launch_send(task, MESSAGE_ENTER, &launch, err);
	}
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot connect a task to the jail");
	ours = ends[0];
	theirs = launch.fds[launch.fd_count++] = ends[1];
	if (wire_send(jail->control, MESSAGE_ADOPT, NULL, &ours, 1) < 0)
		return err_errno(err, "cannot connect a task to the jail");
	return launch_send(task, MESSAGE_DELEGATE, &launch, err);
}

static void admit(struct keeper *keeper, int connection)
{
	auto_fd int task = connection;
	struct err err;

	if (task < 0 || unix_peer_of_user(task) < 0)
		return;
	if (show_way_in(&keeper->jail, task, &err) < 0)
		message_send_error(task, MESSAGE_ERROR, &err);
	else
		*ARRAY_PUSH(keeper->fds, keeper->count) =
			(struct pollfd){ take_fd(&task), POLLRDHUP, 0 };
}

static int serve_once(struct keeper *keeper, struct err *err)
{
	struct pollfd *fds = keeper->fds;
	int timeout = channel_watch(&keeper->channel, fds + POLL_CHANNEL);
	struct signalfd_siginfo info;

	helpers_watch(keeper->jail.helpers, fds + POLL_HELPERS);
	if (poll(fds, keeper->count, timeout) < 0)
		return errno == EINTR ? 0 : err_errno(err, "cannot wait for the step's tasks");
	if (fds[POLL_MOUNTS].revents)
		return lost_mounts_serve(&keeper->jail, fds[POLL_TASKS].fd, err);
	if (fds[POLL_INIT].revents)
		return err_set(err, "the jail ended unexpectedly");
	helpers_serve(keeper->jail.helpers, fds + POLL_HELPERS);
	channel_serve(&keeper->channel, fds + POLL_CHANNEL);
	if (fds[POLL_SIGNALS].revents && read(fds[POLL_SIGNALS].fd, &info, sizeof(info)) > 0 &&
	    jail_reap(&keeper->jail, err) < 0)
		return -1;
	for (size_t i = keeper->count; i-- > POLL_TASKS;) {
		if (fds[i].revents) {
			close(fds[i].fd);
			fds[i] = fds[--keeper->count];
		}
	}
	if (fds[POLL_LISTENER].revents)
		admit(keeper, accept4(fds[POLL_LISTENER].fd, NULL, NULL, SOCK_CLOEXEC));
	return 0;
}

/* Slurm signals every process of a step. All but SIGCHLD stay blocked: the tasks decide. */
static int serve_tasks(struct keeper *keeper, int listener, int first, struct err *err)
{
	auto_fd int signals = -1;
	int result = 0;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
	while (keeper->count < POLL_TASKS)
		ARRAY_PUSH(keeper->fds, keeper->count)->events = POLLIN;
	keeper->fds[POLL_INIT].fd = keeper->jail.control;
	keeper->fds[POLL_SIGNALS].fd = signals;
	keeper->fds[POLL_LISTENER].fd = listener;
	keeper->fds[POLL_MOUNTS].fd = lost_mounts_fd(&keeper->jail);
	if (signals < 0)
		result = err_errno(err, "cannot watch for signals");
	admit(keeper, first);
	while (result == 0 && keeper->count > POLL_TASKS)
		result = serve_once(keeper, err);
	/* Tasks are left only after a failure. They are about to be killed, and should say why. */
	while (keeper->count > POLL_TASKS) {
		message_send_error(keeper->fds[--keeper->count].fd, MESSAGE_ERROR, err);
		close(keeper->fds[keeper->count].fd);
	}
	free(keeper->fds);
	return result;
}

int jail_serve(const struct jail_spec *spec, struct aside *aside, int listener, int first,
	       struct err *err)
{
	struct keeper keeper = { 0 };
	struct aside_watcher watcher;
	struct signal_state signals;
	int result;

	signals_hold(&signals);
	aside_watcher_start(&watcher, spec, aside);
	result = jail_start(&keeper.jail, spec, err);
	if (result == 0) {
		channel_open(&keeper.channel, &keeper.jail, NULL);
		result = serve_tasks(&keeper, listener, first, err);
		/* Once @listener is closed, the next keeper may take the socket's name. */
		channel_close(&keeper.channel);
	} else {
		message_send_error(first, MESSAGE_ERROR, err);
		close(first);
	}
	close(listener);
	jail_stop(&keeper.jail);
	aside_watcher_finish(&watcher);
	return result;
}
