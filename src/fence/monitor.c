/* Both ends of the way to the monitor. Each request has a connection and a thread of its own. */
#include "fence/monitor.h"

#include <sys/prctl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "fence/service.h"

enum {
	ANSWER_DONE,
	ANSWER_FAILED
};

static int channel = -1; /* in the fence alone; each frame on it brings a connection */
static const struct fence_spec *served;
static bool serves_relay;

static void *serve_request(void *argument)
{
	auto_free int *number = argument;
	auto_fd int peer = *number;
	auto_frame struct frame request = { 0 };
	auto_frame struct frame answer = { 0 };
	struct err err = { 0 };

	if (wire_receive(peer, &request, -1, &err) <= 0)
		return NULL;
	if (monitor_carry_out(served, serves_relay, &request, &answer, &err) < 0) {
		frame_free(&answer);
		answer.type = ANSWER_FAILED;
		wire_put_int(&answer.body, err.errnum);
		wire_put_str(&answer.body, err.cause);
	}
	(void)wire_send(peer, answer.type, &answer.body, answer.fds, answer.fd_count);
	return NULL;
}

static void serve(int fence)
{
	auto_frame struct frame frame = { 0 };
	struct err err = { 0 };

	while (wire_receive(fence, &frame, -1, &err) > 0) {
		int *peer = xcalloc(1, sizeof(*peer));

		*peer = frame.fd_count ? take_fd(&frame.fds[0]) : -1;
		if (service_thread(NULL, serve_request, peer) != 0) {
			fd_release(peer);
			free(peer);
		}
	}
}

int monitor_start(const struct fence_spec *spec, bool for_relay, struct err *err)
{
	int end = -1;
	pid_t pid = spawn_fork(&end);

	if (pid < 0)
		return err_errno(err, "cannot start the fence's monitor");
	if (pid > 0)
		return channel = end;
	served = spec;
	serves_relay = for_relay;
	prctl(PR_SET_NAME, "sjail-fence-mon");
	if (fd_close_from(STDERR_FILENO + 1, &end, 1) == 0)
		serve(end);
	_exit(0);
}

static int connect_monitor(void)
{
	static pthread_mutex_t send_lock = PTHREAD_MUTEX_INITIALIZER;
	int ends[2];
	hold_lock(&send_lock);

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	if (wire_send(channel, 0, NULL, &ends[1], 1) < 0)
		fd_release(&ends[0]);
	fd_release(&ends[1]);
	return ends[0];
}

int monitor_ask(const struct fence_spec *spec, enum monitor_request type, const struct buf *fields,
		int fd, struct frame *answer, struct err *err)
{
	auto_free char *cause = NULL;
	auto_fd int peer = -1;
	int errnum;

	if (channel < 0) {
		struct frame borrowed = { .type = type, .fds = { fd }, .fd_count = fd >= 0 };

		if (fields)
			borrowed.body = *fields;
		return monitor_carry_out(spec, false, &borrowed, answer, err);
	}
	peer = connect_monitor();
	if (peer < 0 || wire_send(peer, type, fields, &fd, fd >= 0) < 0 ||
	    wire_receive(peer, answer, -1, err) <= 0)
		return err_set(err, "the fence's monitor does not answer");
	if (answer->type == ANSWER_DONE)
		return 0;
	errnum = (int)frame_int(answer);
	cause = frame_str(answer);
	err_set(err, "%s", cause);
	err->errnum = errnum;
	return -1;
}

int monitor_ask_lines(const struct fence_spec *spec, enum monitor_request type, const char *word,
		      struct strv *lines, struct err *err)
{
	auto_frame struct frame answer = { 0 };
	auto_buf struct buf fields = { 0 };

	wire_put_str(&fields, word);
	if (monitor_ask(spec, type, &fields, -1, &answer, err) < 0)
		return -1;
	strv_split(lines, buf_str(&answer.body), "\n");
	return 0;
}

static int ask_descriptor(enum monitor_request type, const struct buf *fields, int fd)
{
	auto_frame struct frame answer = { 0 };
	struct err err = { 0 };

	if (monitor_ask(NULL, type, fields, fd, &answer, &err) < 0 || !answer.fd_count)
		return err.errnum ? -err.errnum : -ENOBUFS;
	return take_fd(&answer.fds[0]);
}

int monitor_open_process(pid_t pid, const char *name)
{
	auto_buf struct buf fields = { 0 };

	wire_put_int(&fields, pid);
	wire_put_str(&fields, name);
	return ask_descriptor(MONITOR_OPEN_PROCESS, &fields, -1);
}

int monitor_open_path(int dir, const char *path, int flags, unsigned int resolve)
{
	auto_buf struct buf fields = { 0 };

	wire_put_str(&fields, path);
	wire_put_int(&fields, flags);
	wire_put_int(&fields, resolve);
	return ask_descriptor(MONITOR_OPEN_PATH, &fields, dir);
}
