#include "jail/init/init.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "jail/init/launch.h"
#include "jail/message.h"

/* One connection from outside, with the task that it started. The first is the supervisor's. */
struct client {
	int socket;
	pid_t task; /* 0 before it starts and after it ends */
	bool has_terminal;
};

struct init {
	struct client *clients;
	size_t count;
	int spare_terminal;
	int terminal; /* the controlling terminal of init's session, or -1 */
};

int init_open_terminal(void)
{
	auto_fd int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	return master < 0 || unlockpt(master) < 0 ? -1 : take_fd(&master);
}

static int give_terminal(struct init *init, const struct client *client, struct err *err)
{
	auto_fd int master = take_fd(&init->spare_terminal);

	if (init->terminal >= 0)
		return err_set(err, "on this backend only one task of a step can have a terminal");
	if (master < 0)
		master = init_open_terminal();
	if (master < 0 || wire_send(client->socket, MESSAGE_TERMINAL, NULL, &master, 1) < 0)
		return err_errno(err, "cannot make a terminal in the jail");
	return 0;
}

/* Nobody else can open these, since init is not dumpable. */
static int give_mounts(const struct client *client, struct err *err)
{
	auto_fd int table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	auto_fd int space = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	auto_fd int root = open("/", O_PATH | O_CLOEXEC);

	if (table < 0 || space < 0 || root < 0 ||
	    wire_send(client->socket, MESSAGE_MOUNTS, NULL, (int[]){ table, space, root }, 3) < 0)
		return err_errno(err, "cannot have the jail's mounts watched");
	return 0;
}

/* They are made here, so they can reach only what the jail can. */
static int give_sockets(const struct client *client, struct err *err)
{
	auto_fd int four = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	auto_fd int six = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (four < 0 || wire_send(client->socket, MESSAGE_SOCKETS, NULL, (int[]){ four, six },
				  six < 0 ? 1 : 2) < 0)
		return err_errno(err, "cannot make a socket in the jail");
	return 0;
}

/*
 * A session has one terminal, so another needs another leader. A copy of init becomes that, with
 * the new connection as its only one. Like init, it is not dumpable and runs nothing of the jail's.
 */
static void start_session(struct init *init, struct frame *frame)
{
	pid_t pid = fork();
	struct err err;

	if (pid < 0) {
		err_errno(&err, "cannot start a session in the jail");
		message_send_error(frame->fds[0], MESSAGE_ERROR, &err);
	}
	if (pid != 0)
		return;
	setsid();
	while (init->count)
		close(init->clients[--init->count].socket);
	fd_release(&init->terminal);
	fd_release(&init->spare_terminal);
	init->clients[init->count++] = (struct client){ .socket = take_fd(&frame->fds[0]) };
	if (frame->fd_count > 1)
		init->spare_terminal = take_fd(&frame->fds[1]);
}

/*
 * Init leads the session and each task is a job in it, as under a shell. Were the task the leader,
 * its process group would be orphaned, and Ctrl-Z would not stop it.
 */
static int start_task(struct init *init, struct client *client, struct frame *frame,
		      struct err *err)
{
	auto_launch struct launch launch = LAUNCH_EMPTY;
	auto_fd int report = -1;
	pid_t pid;

	if (launch_from_frame(&launch, frame, err) < 0)
		return -1;
	if (launch.terminal >= 0) {
		init->terminal = fcntl(launch.terminal, F_DUPFD_CLOEXEC, 0);
		if (init->terminal < 0 || ioctl(init->terminal, TIOCSCTTY, 0) < 0)
			return err_errno(err, "cannot take the jail's terminal");
		client->has_terminal = true;
	}
	pid = spawn_fork(&report);
	if (pid == 0) {
		setpgid(0, 0);
		if (launch.foreground)
			tcsetpgrp(launch.terminal, getpid());
		launch_exec(&launch, report);
	}
	if (pid < 0)
		return err_errno(err, "cannot start the command");
	if (launch_await(report, err) < 0)
		return -1;
	client->task = pid;
	(void)wire_send(client->socket, MESSAGE_STARTED, NULL, NULL, 0);
	return 0;
}

static void signal_task(const struct client *client, int number)
{
	pid_t group;

	if (!client->task)
		return;
	group = number < 0 ? getpgid(client->task) : 0;
	kill(group > 1 && group != getpid() ? -group : client->task, abs(number));
}

static void resume_task(const struct init *init, const struct client *client, bool foreground)
{
	if (client->task && client->has_terminal)
		tcsetpgrp(init->terminal, foreground ? getpgid(client->task) : getpid());
	signal_task(client, -SIGCONT);
}

/* Returns false once the client is gone. */
static bool serve_client(struct init *init, size_t index)
{
	auto_frame struct frame frame = { 0 };
	struct client *client = &init->clients[index];
	struct err err = { 0 };
	int result = 0;

	if (wire_receive(client->socket, &frame, -1, &err) <= 0)
		return false;
	if (frame.type == MESSAGE_ADOPT && frame.fd_count == 1)
		ARRAY_PUSH(init->clients, init->count)->socket = take_fd(&frame.fds[0]);
	else if (frame.type == MESSAGE_SESSION && frame.fd_count && index == 0)
		start_session(init, &frame);
	else if (frame.type == MESSAGE_SOCKETS)
		result = give_sockets(client, &err);
	else if (frame.type == MESSAGE_TERMINAL)
		result = give_terminal(init, client, &err);
	else if (frame.type == MESSAGE_MOUNTS && index == 0)
		result = give_mounts(client, &err);
	else if (frame.type == MESSAGE_LAUNCH && !client->task)
		result = start_task(init, client, &frame, &err);
	else if (frame.type == MESSAGE_SIGNAL)
		signal_task(client, (int)frame_int(&frame));
	else if (frame.type == MESSAGE_RESUME)
		resume_task(init, client, frame_int(&frame));
	else
		return false;
	if (result < 0)
		message_send_error(client->socket, MESSAGE_ERROR, &err);
	return true;
}

static void reap(struct init *init, int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		for (size_t i = 0; i < init->count; i++) {
			struct client *client = &init->clients[i];

			if (client->task != pid)
				continue;
			if (!WIFSTOPPED(status))
				client->task = 0;
			(void)wire_send_int(client->socket, MESSAGE_STATUS, status);
		}
	}
}

static void serve_once(struct init *init, int signals)
{
	size_t count = init->count;
	auto_free struct pollfd *fds = xcalloc(count + 1, sizeof(*fds));

	for (size_t i = 0; i <= count; i++)
		fds[i] =
			(struct pollfd){ i < count ? init->clients[i].socket : signals, POLLIN, 0 };
	if (poll(fds, count + 1, -1) < 0 && errno != EINTR)
		_exit(EXIT_SJAIL);
	if (fds[count].revents)
		reap(init, signals);
	/*
	 * From the end, so that removing one moves none that is still to be served, and a new
	 * session's leader has none left.
	 */
	for (size_t i = count; i-- > 0;) {
		if (!fds[i].revents || serve_client(init, i))
			continue;
		signal_task(&init->clients[i], SIGKILL);
		if (i == 0)
			_exit(0);
		close(init->clients[i].socket);
		init->clients[i] = init->clients[--init->count];
	}
}

static int listen_for_proxy(struct err *err)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(INSIDE_PROXY_PORT),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return err_errno(err, "cannot listen for the proxy in the jail");
	return take_fd(&fd);
}

static int announce(const struct init_spec *spec, struct err *err)
{
	auto_fd int listener = -1;
	int fds[WIRE_FDS_MAX];
	size_t count = 0;

	if (spec->proxy) {
		listener = fds[count++] = listen_for_proxy(err);
		if (listener < 0)
			return -1;
	}
	for (size_t i = 0; i < spec->shared_count && count < ARRAY_LEN(fds); i++)
		fds[count++] = spec->shared[i];
	if (wire_send(spec->control, MESSAGE_READY, NULL, fds, count) < 0)
		return err_errno(err, "cannot reach the jail's supervisor");
	return 0;
}

/* Nothing may run or join until this is done, so it all comes before MESSAGE_READY. */
static int seal(const struct init_spec *spec, struct err *err)
{
	int keep[WIRE_FDS_MAX + 2] = { spec->control, spec->terminal };
	size_t count = 2;

	for (size_t i = 0; i < spec->shared_count && count < ARRAY_LEN(keep); i++)
		keep[count++] = spec->shared[i];
	if (setsid() < 0 && getsid(0) != getpid())
		return err_errno(err, "cannot start the jail's session");
	if (process_wipe(INIT_NAME, err) < 0 || process_drop_privileges(err) < 0)
		return -1;
	if (chdir("/") < 0 || fd_close_from(0, keep, count) < 0)
		return err_errno(err, "cannot let go of what is outside the jail");
	return 0;
}

int init_run(const struct init_spec *spec, struct err *err)
{
	struct init init = { .spare_terminal = spec->terminal, .terminal = -1 };
	auto_fd int signals = -1;
	sigset_t set;

	sigfillset(&set);
	sigprocmask(SIG_SETMASK, &set, NULL);
	if (seal(spec, err) < 0)
		return -1;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0)
		return err_errno(err, "cannot watch the jail's processes");
	if (announce(spec, err) < 0)
		return -1;
	for (size_t i = 0; i < spec->shared_count; i++)
		close(spec->shared[i]);
	ARRAY_PUSH(init.clients, init.count)->socket = spec->control;
	for (;;)
		serve_once(&init, signals);
}
