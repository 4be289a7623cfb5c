#include "chaperon/submit/hook.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "job/environment.h"
#include "shims/protocol.h"

#define HOOK_FD 3
#define HOOK_TIMEOUT_MS 30000

enum hook_frame {
	HOOK_STARTED = 1,
	HOOK_SIGNAL,
	HOOK_END
};

void hook_main(void)
{
	auto_frame struct frame frame = { 0 };
	auto_buf struct buf body = { 0 };
	struct pollfd watched[] = { { HOOK_FD, POLLIN, 0 }, { -1, POLLIN, 0 } };
	struct signalfd_siginfo info;
	struct err err;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	watched[1].fd = signalfd(-1, &all, SFD_CLOEXEC);
	wire_put_list(&body, environ);
	if (wire_send(HOOK_FD, HOOK_STARTED, &body, NULL, 0) < 0)
		_exit(EXIT_SJAIL);
	while (poll(watched, ARRAY_LEN(watched), -1) > 0 && !watched[0].revents)
		if (read(watched[1].fd, &info, sizeof(info)) > 0)
			wire_send_int(HOOK_FD, HOOK_SIGNAL, info.ssi_signo);
	exit_as(wire_receive(HOOK_FD, &frame, -1, &err) > 0 ? (int)frame_int(&frame) : SIGHUP);
}

static int hear(struct client_watch *watch, struct err *err)
{
	struct hook *hook = watch->context;
	struct job *job = hook->job;
	auto_frame struct frame frame = { 0 };
	auto_strv struct strv baseline = { 0 };
	auto_strv struct strv given = { 0 };
	auto_strv struct strv env = { 0 };

	if (wire_receive(watch->fd, &frame, HOOK_TIMEOUT_MS, err) <= 0) {
		fd_release(&watch->fd);
		return 0;
	}
	if (frame.type == HOOK_SIGNAL) {
		wire_send_int(job->request->socket, SHIM_KILL, frame_int(&frame));
		return 0;
	}
	frame_list(&frame, &given);
	client_env(&baseline, job->request, &job->call);
	strv_extend(&env, job->request->env.v);
	env_apply_changes(&env, baseline.v, given.v);
	/* The real client names Slurm's own file, for which libslurm would wait a minute inside. */
	if (env_get(job->request->env.v, "SLURM_CONF"))
		env_set(&env, "SLURM_CONF", env_get(job->request->env.v, "SLURM_CONF"));
	if (job->entries.n) {
		env_set(&env, "SLURM_SUBMIT_DIR", job->request->cwd);
		json_add_text(job->request->audit, "job", env_get(given.v, "SLURM_JOB_ID"));
	}
	return hook->start(hook, strv_array(&env), err);
}

void hook_release(struct hook *hook, int wait_status)
{
	wire_send_int(hook->job->extras.watches[0].fd, HOOK_END, wait_status);
}

static void command_ended(int wait_status, void *context)
{
	hook_release(context, wait_status);
}

int hook_install(struct hook *hook, struct err *err)
{
	struct client_extras *extras = &hook->job->extras;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot prepare to run the command");
	extras->fd3 = ends[0];
	extras->watches[0] = (struct client_watch){ ends[1], hear, hook };
	extras->command_ended = command_ended;
	extras->context = hook;
	env_set(&hook->job->call.env, HOOK_VARIABLE, "1");
	return 0;
}

void hook_remove(struct hook *hook)
{
	fd_release(&hook->job->extras.fd3);
	fd_release(&hook->job->extras.watches[0].fd);
}
