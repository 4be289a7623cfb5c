/*
 * Runs outside. The supervisor itself never accepts, reads or closes a client's connection, any of
 * which a hostile client can make slow. A child does, at most one for each side, with a time limit
 * for each client. Who asks is known from the socket and from the kernel.
 */
#include "jail/supervisor/channel_server.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "fence/worker_alert.h"

#define REQUEST_TIMEOUT_MS 2000
#define CLIENT_SECONDS 5 /* for all of it, a terminal that takes no output included */
#define FORK_RETRY_MS 500
#define ALERT_INTERVAL_MS 60000

static int listen_for_user(struct channel *channel, const char *step_dir, struct err *err)
{
	auto_fd int dir = -1;
	auto_free char *address = NULL;

	if (!step_dir && stage_make_in(&channel->own_dir, CHANNEL_PARENT, CHANNEL_PREFIX, err) < 0)
		return -1;
	channel->path = path_join(step_dir ?: channel->own_dir.path, CHANNEL_SOCKET);
	/* An earlier supervisor of this step may have been killed. */
	unlink(channel->path);
	dir = open(step_dir ?: channel->own_dir.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	address = path_join(fd_name(dir).text, CHANNEL_SOCKET);
	channel->listeners[CHANNEL_USER] = unix_listen(address);
	if (channel->listeners[CHANNEL_USER] < 0)
		return err_errno(err, "cannot listen at %s", channel->path);
	return 0;
}

void channel_open(struct channel *channel, const struct jail *jail, const struct terminal *terminal)
{
	const struct policy *policy = jail->spec->policy;
	mode_t mask = umask(077);
	struct err err;

	*channel = (struct channel){ .context = { jail, terminal, getpid(), time(NULL), -1, -1 },
				     .listeners = { [CHANNEL_JAIL] = jail->channel_listener,
						    [CHANNEL_USER] = -1,
						    [CHANNEL_WORKERS] = -1 } };
	if (terminal && policy->slurm.enabled && jail->spec->plan->network == PLAN_NET_PRIVATE)
		channel->listeners[CHANNEL_WORKERS] = worker_alert_listen(policy);
	if (listen_for_user(channel, jail->spec->step_dir, &err) < 0) {
		err_prefix(&err, "`sjail --status` will not list this jail");
		err_remedy(&err, "ask your administrator to check " CHANNEL_PARENT " on this host");
		err_report(STDERR_FILENO, "sjail: warning", &err);
	}
	umask(mask);
}

/*
 * No jail can see the user's socket. Should one come by it all the same, it shows itself by
 * no_new_privs, which it cannot shed; so does the fence, which connects for it.
 */
static int check_peer(int client, enum channel_side side, struct err *err)
{
	pid_t peer = unix_peer_of_user(client);

	if (peer < 0)
		return err_set(err, "this is another user's jail");
	if (side == CHANNEL_JAIL || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
	    unix_peer_shows(client, "\nNoNewPrivs:\t0"))
		return 0;
	err_set(err, "a confined process cannot ask as the user");
	return err_remedy(err, "ask from a shell that does not have no_new_privs set");
}

static void answer(const struct channel *channel, enum channel_side side, int client)
{
	auto_json struct json_object *reply = json_object_new_object();
	auto_frame struct frame request = { 0 };
	auto_buf struct buf body = { 0 };
	struct channel_context context = channel->context;
	struct json_object *result = NULL;
	struct err err;
	int got = wire_receive(client, &request, REQUEST_TIMEOUT_MS, &err);

	if (got == 0)
		return;
	context.client = client;
	if (got > 0 && check_peer(client, side, &err) == 0)
		result = channel_dispatch(&context, side, &request, &err);
	if (result) {
		json_object_object_add(reply, "result", result);
	} else {
		json_add_text(reply, "error", err.cause);
		json_add_text(reply, "fix", err.remedy[0] ? err.remedy : NULL);
	}
	wire_put_str(&body, json_text(reply));
	(void)wire_send(client, CHANNEL_VERSION, &body, NULL, 0);
}

/* This child stays, so that a flood from the network costs the supervisor one fork in all. */
__attribute__((noreturn)) static void print_alerts(const struct channel *channel, int socket)
{
	for (long long quiet_until = 0;;) {
		unsigned long long job =
			worker_alert_receive(channel->context.jail->spec->policy, socket);
		auto_free char *text = NULL;
		struct err ignored;

		if (!job || clock_ms() < quiet_until)
			continue;
		quiet_until = clock_ms() + ALERT_INTERVAL_MS;
		text = xasprintf("job %llu tried to connect to the login node and was refused; if "
				 "it should reach this jail, start it with `sjail --net cluster`",
				 job);
		(void)channel_print(&channel->context, text, &ignored);
	}
}

__attribute__((noreturn)) static void answer_all(const struct channel *channel,
						 enum channel_side side)
{
	const struct terminal *terminal = channel->context.terminal;
	const int listener = channel->listeners[side];
	const struct jail *jail = channel->context.jail;
	const int kept[] = { listener,
			     STDERR_FILENO,
			     side == CHANNEL_USER ? jail->control : -1,
			     side == CHANNEL_USER ? jail->fence : -1,
			     terminal ? terminal->outer : -1,
			     jail->follower };
	sigset_t others;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != channel->context.supervisor ||
	    fd_close_from(0, kept, ARRAY_LEN(kept)) < 0)
		_exit(EXIT_SJAIL);
	(void)signal(SIGALRM, SIG_DFL);
	sigfillset(&others);
	sigdelset(&others, SIGALRM);
	sigprocmask(SIG_SETMASK, &others, NULL);
	if (side == CHANNEL_WORKERS)
		print_alerts(channel, listener);
	while (fd_wait(listener, POLLIN, 0) > 0) {
		auto_fd int client = -1;

		alarm(CLIENT_SECONDS);
		client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (client >= 0)
			answer(channel, side, client);
		else
			pause(); /* until the alarm: the client still waits, and we must not spin */
	}
	_exit(0);
}

int channel_watch(struct channel *channel, struct pollfd *fds)
{
	for (enum channel_side side = 0; side < CHANNEL_SIDES; side++) {
		pid_t *server = &channel->servers[side];

		if (*server && waitpid(*server, NULL, WNOHANG) != 0)
			*server = 0;
		fds[side] = (struct pollfd){
			*server || channel->cannot_fork ? -1 : channel->listeners[side], POLLIN, 0
		};
	}
	return channel->cannot_fork ? FORK_RETRY_MS : -1;
}

void channel_serve(struct channel *channel, const struct pollfd *fds)
{
	channel->cannot_fork = false;
	for (enum channel_side side = 0; side < CHANNEL_SIDES; side++) {
		pid_t pid;

		if (!fds[side].revents)
			continue;
		pid = fork();
		if (pid == 0)
			answer_all(channel, side);
		if (pid < 0)
			channel->cannot_fork = true;
		else
			channel->servers[side] = pid;
	}
}

void channel_close(struct channel *channel)
{
	if (channel->path)
		unlink(channel->path);
	free(channel->path);
	stage_remove(&channel->own_dir);
	for (enum channel_side side = 0; side < CHANNEL_SIDES; side++) {
		if (!channel->servers[side])
			continue;
		kill(channel->servers[side], SIGKILL);
		/* A file from the jail's FUSE server can hold that child until the jail has ended.
		 */
		if (side != CHANNEL_JAIL)
			spawn_wait(channel->servers[side]);
	}
	fd_release(&channel->listeners[CHANNEL_USER]);
	fd_release(&channel->listeners[CHANNEL_WORKERS]);
}
