/*
 * Runs outside the jail, on the jail's host, so inotify sees the jail's writes on any filesystem.
 * An event only says when to look: the jail chose its name, which is compared and never opened.
 */
#include "jail/supervisor/aside_watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "plan/host_path.h"
#include "plan/stand_ins.h"

#define EVENTS (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ATTRIB | IN_ONLYDIR)
#define FIRST_LOOK_MS 50 /* a short command needs only the last look */
#define SETTLE_MS 50	 /* from an event to the look, so that git can finish a step */
#define BLIND_MS 2000	 /* between looks, without inotify */
#define REST_FACTOR 10	 /* a busy jail gets a tenth of our time at most */
#define DYING_MS 200	 /* for the jail of a killed supervisor to end */
#define LAST_LOOK_MS 30000

struct watches {
	int fd;
	struct strv names; /* of every component of a protected path */
	bool blind, grew;
	int newest;
};

/* Watches each directory from @path up to the top of its writable tree. */
static void watch_path(struct watches *watches, const struct policy *policy, const char *path,
		       struct json_object *seen)
{
	auto_free char *dir = xstrdup(path);

	while (policy_jail_writes(policy, dir) && !json_get_bool(seen, dir)) {
		int id = listing_lacks(dir) ? -1 : inotify_add_watch(watches->fd, dir, EVENTS);

		watches->blind |= id < 0 && errno != ENOENT && errno != ENOTDIR;
		watches->grew |= id > watches->newest;
		watches->newest = id > watches->newest ? id : watches->newest;
		json_add_bool(seen, dir, true);
		strv_push(&watches->names, path_base(dir));
		str_replace(&dir, path_parent(dir));
	}
}

static void watch_listed(struct watches *watches, const struct aside *aside)
{
	auto_json struct json_object *seen = json_object_new_object();

	watches->blind = watches->grew = false;
	strv_free(&watches->names);
	strv_split(&watches->names, "HEAD index modules worktrees .jj", " ");
	strv_each(path, &aside->listed)
		watch_path(watches, aside->policy, *path, seen);
}

/* Most of a jail's work is at the top of the project, where only some names matter. */
static bool read_events(const struct watches *watches, int top)
{
	char data[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t len = read(watches->fd, data, sizeof(data));
	bool matters = false;

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const void *)(data + at);

		matters |=
			event->wd != top || !event->len || strv_has(&watches->names, event->name);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return matters;
}

/* Returns false once the supervisor has finished or died. */
static bool await_change(const struct watches *watches, int top, int channel)
{
	for (;;) {
		struct pollfd fds[] = { { channel, POLLIN, 0 }, { watches->fd, POLLIN, 0 } };
		int ready = poll(fds, ARRAY_LEN(fds), watches->blind ? BLIND_MS : -1);

		if (fds[0].revents)
			return false;
		if (ready <= 0 || read_events(watches, top) || watches->blind)
			return true;
	}
}

static void watch_until_end(struct aside *aside, int channel)
{
	/* A user has 128 instances by default, and a node may run more steps than that. */
	struct watches watches = { .fd = aside->in_job ? -1 :
							 inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	int top = inotify_add_watch(watches.fd, aside->policy->real_project, EVENTS);
	auto_free char *copies = stand_ins_dir(aside->policy);
	long long rest;

	watches.newest = top;
	(void)inotify_add_watch(watches.fd, copies, EVENTS);
	do {
		resolve_in_one_look(aside->policy);

		rest = clock_ms();
		aside_sweep(aside);
		/* A job has no events to go by, and syncs as it starts and ends. */
		if (!aside->in_job)
			stand_ins_sync(aside->plan, aside->policy);
		watch_listed(&watches, aside);
		rest = SETTLE_MS + REST_FACTOR * (clock_ms() - rest);
		/* What was made in a directory before its watch began raised no event. */
	} while ((watches.grew || await_change(&watches, top, channel)) &&
		 fd_wait(channel, POLLIN, (int)rest) == 0);
	strv_free(&watches.names);
}

/* The watcher parses the jail's files, and needs no variable. */
static void wipe_variables(const struct jail_spec *spec)
{
	char *const *const lists[] = { environ, spec->outside_env, spec->helper_env,
				       spec->plan->env.v };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		for (char *const *entry = lists[i]; entry && *entry; entry++)
			explicit_bzero(*entry, strlen(*entry));
	(void)clearenv();
}

static __attribute__((noreturn)) void run_watcher(struct aside *aside, int channel)
{
	char finished = 0;

	/* It must outlast a kill of the supervisor's group, and hold nobody's pipe open. */
	(void)setsid();
	(void)prctl(PR_SET_DUMPABLE, 0);
	(void)fd_close_from(0, &channel, 1);
	(void)fd_fill_stdio();
	if (fd_wait(channel, POLLIN, aside->in_job ? BLIND_MS : FIRST_LOOK_MS) == 0)
		watch_until_end(aside, channel);
	if (read(channel, &finished, 1) != 1)
		(void)poll(NULL, 0, DYING_MS);
	aside_finish(aside);
	(void)send(channel, &finished, 1, MSG_NOSIGNAL);
	_exit(0);
}

void aside_watcher_start(struct aside_watcher *watcher, const struct jail_spec *spec,
			 struct aside *begun)
{
	*watcher = (struct aside_watcher){ .pid = -1, .channel = -1 };
	if (begun)
		watcher->aside = *begun;
	else
		aside_init(&watcher->aside, spec->policy, spec->plan, spec->in_job);
	/* The start does not wait for the watcher: its first look finds what it has missed. */
	watcher->pid = spawn_fork(&watcher->channel);
	if (watcher->pid == 0) {
		wipe_variables(spec);
		run_watcher(&watcher->aside, watcher->channel);
	}
}

void aside_watcher_finish(struct aside_watcher *watcher)
{
	char finished = 1;

	/* On Landlock, the jail may have been able to stop or kill the watcher. */
	if (send(watcher->channel, &finished, 1, MSG_NOSIGNAL) == 1 &&
	    fd_wait(watcher->channel, POLLIN, LAST_LOOK_MS) > 0 &&
	    read(watcher->channel, &finished, 1) == 1) {
		(void)spawn_wait(watcher->pid);
	} else {
		if (watcher->pid > 0 && waitpid(watcher->pid, NULL, WNOHANG) == 0 &&
		    kill(watcher->pid, SIGKILL) == 0)
			(void)spawn_wait(watcher->pid);
		aside_finish(&watcher->aside);
	}
	fd_release(&watcher->channel);
	aside_free(&watcher->aside);
}
