/*
 * sjail-fence runs outside the jail. It trusts the frame that sjail starts it with, and reads
 * nothing from the jail until it has split off its monitor and is under its allow-list.
 */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/allow_list.h"
#include "fence/file_guard.h"
#include "fence/logins.h"
#include "fence/monitor.h"
#include "fence/start.h"

static struct policy policy;
static struct strv helper_env;
static struct guard guard;
static struct fence_hooks hooks;
static struct fence_spec spec = { .policy = &policy };

static int receive_spec(struct frame *frame, struct err *err)
{
	if (wire_receive(START_FD, frame, -1, err) <= 0 || frame->fd_count < START_PROXY)
		return err_set(err, "this program is started by sjail");
	frame_list(frame, &helper_env);
	spec.helper_env = strv_array(&helper_env);
	spec.in_job = frame_int(frame);
	spec.private = frame_int(frame);
	spec.hooks = frame_int(frame) ? &hooks : NULL;
	hooks.guard = frame_int(frame) ? &guard : NULL;
	frame_list(frame, &guard.writable);
	frame_list(frame, &guard.visible);
	frame_list(frame, &guard.hidden);
	spec.proxy = frame->fd_count > START_PROXY ? frame->fds[START_PROXY] : -1;
	if (!frame_done(frame))
		return err_set(err, "the request to start the fence is malformed");
	return policy_from_fd(&policy, frame->fds[START_POLICY], err);
}

/* Returns the descriptor that hangs up with the monitor. */
static int set_up(struct frame *frame, struct err *err)
{
	enum allow_list list = hooks.guard ? ALLOW_GUARD : ALLOW_FENCE;
	struct rlimit files;
	int monitor;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	fd_release(&frame->fds[START_POLICY]);
	if (frame->type == ROLE_RELAY) {
		list = ALLOW_RELAY;
		if (relay_prepare(&spec, take_fd(&frame->fds[START_JAIL]), err) < 0)
			return -1;
	}
	logins_read_ports();
	monitor = monitor_start(&spec, list == ALLOW_RELAY, err);
	return monitor < 0 || allow_list_load(list, err) < 0 ? -1 : monitor;
}

int main(void)
{
	auto_frame struct frame frame = { 0 };
	struct err err = { 0 };
	int monitor = -1;

	if (prctl(PR_SET_DUMPABLE, 0) < 0)
		err_errno(&err, "cannot set up the fence's process");
	else if (receive_spec(&frame, &err) == 0)
		monitor = set_up(&frame, &err);
	if (spawn_report(START_FD, monitor, &err) < 0) {
		err_report(STDERR_FILENO, "sjail-fence", &err);
		return EXIT_SJAIL;
	}
	close(START_FD);
	if (frame.type == ROLE_RELAY)
		relay_run(monitor);
	else
		dispatcher_run(&spec, frame.fds[START_JAIL], monitor);
	_exit(EXIT_SJAIL);
}
