/*
 * Runs outside, at both ends of the user's side of the channel. The jail's init starts a guest from
 * the same struct launch as the first command, so both have one environment, filter and fence. The
 * guest's own sjail enters no namespace, and relays a terminal as the supervisor does.
 */
#include "jail/supervisor/guest.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/socket.h"
#include "base/text.h"
#include "jail/init/init.h"
#include "jail/message.h"
#include "jail/supervisor/task_relay.h"
#include "policy/audit.h"

#define ANSWER_TIMEOUT_MS 10000

/* The descriptors of the way in. */
enum {
	WAY_INIT,
	WAY_POLICY,
	WAY_COUNT,
};

/* Returns a connection to the leader of a new session. */
static int open_session(const struct jail *jail, struct err *err)
{
	/* Such a jail may not open the host's /dev/ptmx. */
	auto_fd int terminal = jail->launch.shared_host ? init_open_terminal() : -1;
	auto_fd int leaders = -1;
	auto_fd int guests = -1;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot connect to the jail");
	leaders = ends[0];
	guests = ends[1];
	if (wire_send(jail->control, MESSAGE_SESSION, NULL, (int[]){ leaders, terminal },
		      terminal < 0 ? 1 : 2) < 0)
		return err_errno(err, "cannot connect to the jail");
	return take_fd(&guests);
}

int guest_admit(const struct channel_context *context, char *const *arguments,
		struct json_object *result, struct err *err)
{
	const struct jail *jail = context->jail;
	struct launch launch = jail->launch; /* borrows its strings */
	auto_json struct json_object *fields = json_object_new_object();
	auto_fd int policy = -1;
	auto_fd int session = -1;

	(void)result;
	if (!context->terminal) {
		err_set(err, "a job's jail cannot be joined");
		return err_remedy(err, "use `srun --overlap --jobid ID` in a jail of the project");
	}
	if (!streq(arguments[0], PACKAGE_VERSION)) {
		err_set(err, "this jail was started by sjail " PACKAGE_VERSION);
		return err_remedy(err, "join it with that release");
	}
	json_add_text(fields, "command",
		      arguments[1][0] ? arguments[1] : jail->spec->policy->shell);
	if (audit_write(jail->spec->policy, "join", fields, err) < 0)
		return -1;
	policy = policy_to_fd(jail->spec->policy, err);
	session = policy < 0 ? -1 : open_session(jail, err);
	if (session < 0)
		return -1;
	launch.argv = (struct strv){ 0 };
	launch.terminal = -1;
	launch.foreground = false;
	launch.fds[WAY_INIT] = session;
	launch.fds[WAY_POLICY] = policy;
	launch.fd_count = WAY_COUNT;
	return launch_send(context->client, MESSAGE_DELEGATE, &launch, err);
}

void guest_free(struct guest *guest)
{
	policy_free(&guest->policy);
	launch_free(&guest->launch);
	frame_free(&guest->way_in);
}

/* The kernel tells who listens. A jail that could write /dev/shm shows itself by no_new_privs. */
static int ask_to_join(pid_t supervisor, const char *command, struct err *err)
{
	auto_strv struct strv paths = { 0 };

	channel_find(&paths);
	strv_each(path, &paths) {
		auto_fd int socket = unix_connect_now(*path);

		if (socket < 0 || unix_peer_of_user(socket) != supervisor)
			continue;
		if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 &&
		    !unix_peer_shows(socket, "\nNoNewPrivs:\t0"))
			return err_set(err, "what answers for it is a confined process");
		fd_release(&socket);
		socket = channel_ask(*path,
				     (char *[]){ "join", PACKAGE_VERSION, (char *)command, NULL });
		if (socket >= 0)
			return take_fd(&socket);
	}
	return err_set(err, "it has ended");
}

int guest_knock(struct guest *guest, pid_t supervisor, const char *command, struct err *err)
{
	auto_fd int socket = ask_to_join(supervisor, command ?: "", err);
	auto_json struct json_object *refusal = NULL;
	auto_free char *text = NULL;
	int got = socket < 0 ? -1 : wire_receive(socket, &guest->way_in, ANSWER_TIMEOUT_MS, err);

	if (got <= 0)
		return got < 0 ? -1 : err_set(err, "it has ended");
	if (guest->way_in.type != MESSAGE_DELEGATE) {
		text = frame_str(&guest->way_in);
		refusal = json_parse(text, strlen(text), err);
		err_set(err, "%s", json_get_str(refusal, "error") ?: "the answer is malformed");
		return err_remedy(err, "%s", json_get_str(refusal, "fix") ?: "");
	}
	if (launch_from_frame(&guest->launch, &guest->way_in, err) < 0)
		return -1;
	if (guest->launch.fd_count != WAY_COUNT)
		return err_set(err, "the answer is malformed");
	return policy_from_fd(&guest->policy, guest->launch.fds[WAY_POLICY], err);
}

static int relay_command(struct task_relay *relay, struct launch *launch, struct err *err)
{
	/* With no plan to say that the jail can write a file anyway, each comes through a pipe. */
	static const struct plan unknown;

	launch->fd_count = 0;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (launch_inherit(launch, fd, err) < 0)
			return -1;
	launch->fds[STDIN_FILENO] = input_open(&relay->input, &unknown, err);
	if (launch->fds[STDIN_FILENO] < 0 || task_relay_start(relay, launch, err) < 0)
		return -1;
	return task_relay_wait(relay, err);
}

int guest_run(struct guest *guest, struct err *err)
{
	struct task_relay relay = { .init = guest->launch.fds[WAY_INIT],
				    .terminal = TERMINAL_NONE,
				    .input = INPUT_NONE };
	int status;

	signals_hold(&guest->launch.signals);
	status = relay_command(&relay, &guest->launch, err);
	terminal_close(&relay.terminal);
	input_close(&relay.input);
	task_relay_end_signals(&relay, status, &guest->launch.signals);
	if (status < 0 && err->errnum == ECONNRESET)
		return err_set(err, "the jail has ended, and this command with it");
	return status;
}
