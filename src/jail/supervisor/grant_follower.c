/* Runs outside. It takes no word from whoever wakes it: all that it acts on is in the state. */
#include "jail/supervisor/grant_follower.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "jail/supervisor/ask_user.h"
#include "jail/supervisor/live_trees.h"
#include "policy/granted.h"

#define TICK_MS 2000
#define ANSWER_TIMEOUT_MS 4000 /* a client of the channel has five seconds */
#define FINISH_TIMEOUT_MS 30000

/* Returns false once the supervisor has finished or died. */
static bool answer(struct live_trees *trees, int door)
{
	auto_frame struct frame frame = { 0 };
	auto_buf struct buf body = { 0 };
	struct err ignored;

	if (wire_receive(door, &frame, -1, &ignored) <= 0 || frame.fd_count != 1)
		return false;
	wire_put_str(&body, json_text(live_trees_update(trees)));
	(void)wire_send(frame.fds[0], 0, &body, NULL, 0);
	return true;
}

/* Returns 1 if the door is readable, 0 after @timeout_ms or a lost mount, or -1. */
static int await_door(const struct live_trees *trees, int door, int timeout_ms)
{
	auto_free struct pollfd *fds = xcalloc(trees->n + 1, sizeof(*fds));
	struct err err;

	for (size_t i = 0; i < trees->n; i++)
		fds[i] = (struct pollfd){
			lost_mounts_fd(&(struct jail){ .lost = trees->v[i].watcher }), POLLIN, 0
		};
	fds[trees->n] = (struct pollfd){ door, POLLIN, 0 };
	(void)poll(fds, trees->n + 1, timeout_ms);
	for (size_t i = 0; i < trees->n; i++) {
		if (!fds[i].revents ||
		    lost_mounts_serve(&(struct jail){ .lost = trees->v[i].watcher }, -1, &err) == 0)
			continue;
		(void)shutdown(trees->jail->control, SHUT_RDWR);
		err_report(STDERR_FILENO, "sjail", &err);
		return -1;
	}
	return fds[trees->n].revents != 0;
}

static __attribute__((noreturn)) void follow(const struct jail *jail, int door)
{
	const int kept[] = { door, STDERR_FILENO, jail->control, lost_mounts_namespace(jail),
			     lost_mounts_table(jail) };
	const struct jail_spec *spec = jail->spec;
	struct strv told = { 0 };
	struct live_trees trees;
	time_t started = time(NULL);
	int64_t seen = 0, stamp;

	/* It must not stop with the supervisor's group. */
	(void)setsid();
	(void)prctl(PR_SET_DUMPABLE, 0);
	(void)prctl(PR_SET_NAME, "sjail-grants");
	(void)fd_close_from(0, kept, ARRAY_LEN(kept));
	(void)fd_fill_stdio();
	live_trees_init(&trees, jail);
	for (;;) {
		int ready = await_door(&trees, door, spec->in_job ? -1 : TICK_MS);

		if (ready < 0 || (ready && !answer(&trees, door)))
			break;
		if (spec->in_job || (stamp = granted_stamp(spec->policy)) == seen)
			continue;
		seen = stamp;
		(void)live_trees_update(&trees);
		ask_user_for_jobs(spec->policy, started, &told);
	}
	live_trees_finish(&trees);
	_exit(0);
}

int grant_follower_start(struct jail *jail, struct err *err)
{
	pid_t pid = spawn_fork(&jail->follower);

	if (pid == 0)
		follow(jail, jail->follower);
	if (pid < 0)
		return err_errno(err, "cannot start the process that follows grants");
	jail->follower_pid = pid;
	return 0;
}

struct json_object *grant_follower_ask(const struct jail *jail, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	auto_free char *text = NULL;
	auto_fd int ours = -1;
	int ends[2];

	if (jail->follower_pid && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
		ours = ends[0];
		(void)wire_send(jail->follower, 0, NULL, &ends[1], 1);
		close(ends[1]);
	}
	if (ours < 0 || wire_receive(ours, &frame, ANSWER_TIMEOUT_MS, err) <= 0) {
		err_set(err, "it has not looked at the grants yet");
		return NULL;
	}
	text = frame_str(&frame);
	return json_parse(text, strlen(text), err);
}

void grant_follower_finish(struct jail *jail)
{
	if (!jail->follower_pid)
		return;
	(void)shutdown(jail->follower, SHUT_WR);
	/* On Landlock, the jail may have been able to stop it. */
	kill(jail->follower_pid, SIGCONT);
	(void)fd_wait(jail->follower, POLLIN, FINISH_TIMEOUT_MS);
	kill(jail->follower_pid, SIGKILL);
	(void)spawn_wait(jail->follower_pid);
	jail->follower_pid = 0;
	fd_release(&jail->follower);
}
