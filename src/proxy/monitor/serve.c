/* The life of the network side: its start, its channels, and its end, which is the monitor's too.
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "proxy/limits.h"
#include "proxy/monitor/login.h"
#include "proxy/monitor/requests.h"
#include "proxy/monitor/vault.h"
#include "proxy/password.h"
#include "proxy/protocol.h"
#include "proxy/thread.h"

#define SPARE_FDS 128 /* for pipes, channels, the resolver, the audit log and credential files */
#define CHANNELS_MAX (CONNECTIONS_MAX + SPARE_FDS)
#define START_MS 60000

static struct {
	const struct proxy *proxy;
	int control;
	atomic_int channels;
	atomic_bool lost; /* the network side has ended, or is to be ended for its conduct */
} monitor;

static void give_up(void)
{
	monitor.lost = true;
	kill(getpid(), SIGTERM);
}

static void *serve_channel(void *context)
{
	auto_free int *channel = context;

	if (requests_serve(monitor.proxy, *channel) < 0)
		give_up();
	close(*channel);
	monitor.channels--;
	return NULL;
}

/* Returns the network side's end, or -1. */
static int open_channel(void)
{
	struct err ignored;
	int ends[2], *ours;

	errno = EMFILE;
	if (monitor.channels >= CHANNELS_MAX ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	ours = xcalloc(1, sizeof(*ours));
	*ours = ends[0];
	monitor.channels++;
	if (thread_start(serve_channel, ours, &ignored) == 0)
		return ends[1];
	monitor.channels--;
	free(ours);
	fd_release(&ends[0]);
	fd_release(&ends[1]);
	return -1;
}

/* In a thread, so that a network side which does not read cannot keep the monitor from ending. */
static void *serve_control(void *unused)
{
	char byte;

	while (fd_read_full(monitor.control, &byte, 1) == 1) {
		auto_fd int channel = open_channel();

		if (wire_answer(monitor.control, &channel, channel >= 0) < 0)
			break;
	}
	give_up();
	return unused;
}

/* Each connection needs two descriptors. The network side inherits the limit. */
static int connection_limit(void)
{
	const rlim_t wanted = 2 * CONNECTIONS_MAX + SPARE_FDS;
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return CONNECTIONS_MAX;
	if (files.rlim_cur < 2 * wanted) {
		files.rlim_cur = files.rlim_max < 2 * wanted ? files.rlim_max : 2 * wanted;
		(void)setrlimit(RLIMIT_NOFILE, &files);
	}
	if (files.rlim_cur >= wanted)
		return CONNECTIONS_MAX;
	return (int)(files.rlim_cur > 2 * SPARE_FDS ? (files.rlim_cur - SPARE_FDS) / 2 :
						      files.rlim_cur / 4);
}

static int make_settings(const struct proxy *proxy)
{
	auto_json struct json_object *settings = json_object_new_object();
	auto_free char *digest =
		proxy->token ? password_digest(proxy->token, strlen(proxy->token)) : NULL;
	struct json_object *credentials = json_object_new_array();
	const char *text;

	for (size_t i = 0; proxy->vault && i < proxy->vault->count; i++)
		json_object_array_add(credentials, json_object_get(proxy->vault->entries[i].json));
	json_add_int(settings, "version", PROXY_PROTOCOL_VERSION);
	json_add_int(settings, "connections", connection_limit());
	json_add_bool(settings, "ends_tls", proxy->vault != NULL);
	json_add_str(settings, "password_digest", digest);
	json_object_object_add(settings, "credentials", credentials);
	text = json_text(settings);
	return fd_from_memory("sjail-proxy-settings", text, strlen(text));
}

/* It gets no terminal, no environment and none of our descriptors, and dies with this thread. */
static pid_t start_network_side(int listener, struct err *err)
{
	static char *const argv[] = { NETWORK_SIDE_PATH, NULL };
	int fds[NETWORK_FD_COUNT] = { -1, -1, -1, [NETWORK_FD_LISTEN] = listener }, ends[2];
	const struct spawn spawn = { .path = argv[0],
				     .argv = argv,
				     .fds = fds,
				     .fd_count = NETWORK_FD_COUNT,
				     .new_session = true,
				     .death_signal = SIGKILL };
	auto_fd int settings = make_settings(monitor.proxy);
	pid_t pid;

	if (settings < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot run %s", argv[0]);
	monitor.control = ends[0];
	fds[NETWORK_FD_SETTINGS] = settings;
	fds[NETWORK_FD_CONTROL] = ends[1];
	pid = spawn_start(&spawn, err);
	close(ends[1]);
	return pid;
}

/* This answer is sent before any byte of the jail's is read. */
static int await_confinement(struct err *err)
{
	auto_frame struct frame answer = { 0 };
	int got = wire_receive(monitor.control, &answer, START_MS, err);

	if (got == 0)
		err_set(err, "it ended at once");
	if (got <= 0 || answer_check(&answer, err) < 0)
		return err_prefix(err, "the proxy's network side");
	return 0;
}

/* Before any thread starts, so that all inherit the mask. */
static int catch_signals(void)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGHUP);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	return sigprocmask(SIG_BLOCK, &ending, NULL) < 0 ? -1 : signalfd(-1, &ending, SFD_CLOEXEC);
}

int proxy_serve(const struct proxy *proxy, int listener, int stop, struct err *err)
{
	auto_fd int signals = catch_signals();
	struct pollfd ends[] = { { stop, POLLIN, 0 }, { signals, POLLIN, 0 } };
	int result = 0;
	pid_t pid;

	if (signals < 0)
		return err_errno(err, "cannot catch signals");
	thread_limit_memory();
	monitor.proxy = proxy;
	pid = start_network_side(listener, err);
	close(listener);
	if (pid < 0)
		return -1;
	if (await_confinement(err) < 0 || thread_start(serve_control, NULL, err) < 0)
		result = -1;
	else if (TEMP_FAILURE_RETRY(poll(ends, 2, -1)) < 0)
		result = err_errno(err, "cannot wait for the end");
	else if (monitor.lost)
		result = err_set(err, "the network side ended, or made a forbidden request");
	login_stop();
	kill(pid, SIGKILL);
	spawn_wait(pid);
	return result;
}
