/*
 * Runs outside the jail. It judges by the kernel's table of the jail's mounts alone, which a
 * stalled filesystem does not hold up. The table announces a mount that goes, but not one that
 * moves with a rename, nor a file that appears later; inotify says when to look for those.
 */
#include "jail/supervisor/mount_watcher.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/additive.h"

#define EVENTS (IN_CREATE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW)
#define QUIET_START_MS 50 /* closing inotify is slow, so a short command goes without */
#define BLIND_MS 1000	  /* between looks, where no event may come */
#define ATTEMPTS_MAX 20	  /* a tool may replace a file several times in a row */
#define ALWAYS_REPORTED 4 /* losses of one step; then ever fewer, with the sums */

struct watched {
	const struct plan_mount *step;
	const struct watched *holder; /* NULL unless the mount point is in a tree of the host's */
	unsigned long long id;	      /* 0 while it is lost */
	long long lost_at;
	unsigned int losses;
	struct mount_loss unreported;
};

struct watcher {
	struct mount_watch *jail;
	struct watched *list;
	size_t count;
	int channel, events;
	struct strv names; /* of every component on the way to a mount point */
	bool blind, waiting, renew;
	long long since; /* what is found lost now is counted from then */
};

static const struct watched *find_watched(const struct watcher *watcher,
					  const struct plan_mount *step)
{
	for (size_t i = 0; i < watcher->count; i++)
		if (watcher->list[i].step == step)
			return &watcher->list[i];
	return NULL;
}

/* The host's own account files are no loss where the backend never replaced them. */
static bool is_mount(const struct mount_watch *jail, const struct plan_mount *step)
{
	const struct plan *built = jail->restore.built;

	if (step->kind == MOUNT_DIR || step->kind == MOUNT_SYMLINK ||
	    (jail->in_place && step->kind == MOUNT_FILE && path_within(step->dest, "/etc")))
		return false;
	if ((jail->in_place || (step->flags & MOUNT_OPTIONAL)) &&
	    !mount_table_at(&jail->table, step->dest))
		return false;
	return plan_mount_at(built, step->dest) == step;
}

/* Adds @step after the trees that hold it, unless it is listed already or is no mount. */
static const struct watched *add_watched(struct watcher *watcher, const struct plan_mount *step)
{
	const struct plan *built = watcher->jail->restore.built;
	const struct plan_mount *holder;
	const struct mount_row *row;
	const struct watched *known = find_watched(watcher, step), *above;

	if (known || !is_mount(watcher->jail, step))
		return known;
	holder = step_holder(built, step);
	row = mount_table_at(&watcher->jail->table, step->dest);
	above = plan_shows_host(holder) ? add_watched(watcher, holder) : NULL;
	watcher->list[watcher->count] =
		(struct watched){ .step = step,
				  .holder = above,
				  .id = row ? row->id : 0,
				  .lost_at = clock_ms(),
				  .unreported.step = (size_t)(step - built->mounts) };
	return &watcher->list[watcher->count++];
}

/* A mount point in one of the jail's own tmpfs mounts cannot be lost. */
static void list_mounts(struct watcher *watcher)
{
	const struct plan *built = watcher->jail->restore.built;

	watcher->list = xcalloc(built->mount_count + 1, sizeof(*watcher->list));
	for (size_t i = 0; i < built->mount_count; i++) {
		const struct plan_mount *step = &built->mounts[i];
		const struct plan_mount *holder =
			step->flags & MOUNT_ENTRY ? NULL : step_holder(built, step);

		if (holder ? holder->kind == MOUNT_BIND :
			     watcher->jail->added && !i && step->kind == MOUNT_BIND)
			(void)add_watched(watcher, step);
	}
}

static const char *point_of(const struct watcher *watcher, const struct watched *mount)
{
	const struct mount_table *table = &watcher->jail->table;

	for (size_t i = 0; mount->id && i < table->count; i++)
		if (table->rows[i].id == mount->id)
			return table->rows[i].point;
	return NULL;
}

static bool is_excused(const struct watcher *watcher, const struct watched *mount)
{
	return watcher->jail->excused[mount->step - watcher->jail->restore.built->mounts];
}

/* The jail may move a tree within its own home, so a place is judged from the holder's. */
static bool is_in_place(const struct watcher *watcher, const struct watched *mount)
{
	const char *point = point_of(watcher, mount), *above;

	if (!point || !mount->holder)
		return point != NULL;
	above = point_of(watcher, mount->holder);
	return above && starts_with(point, above) &&
	       streq(point + strlen(above), mount->step->dest + strlen(mount->holder->step->dest));
}

/*
 * A process may still be within a detached directory, where nothing can be watched or mounted. And
 * what was built in a tmpfs went with it.
 */
static int check_restorable(const struct plan *built, const struct plan_mount *step,
			    struct err *err)
{
	for (size_t i = 0; i < built->mount_count; i++) {
		const struct plan_mount *inner = &built->mounts[i];

		if (path_within(inner->dest, step->dest) && !streq(inner->dest, step->dest) &&
		    (step->kind != MOUNT_BIND || step_conceals(built, inner)))
			return err_set(err, "%s depends on it", inner->dest);
	}
	return 0;
}

static void report(const struct watcher *watcher, struct watched *mount, int flags)
{
	struct mount_loss *loss = &mount->unreported;

	if (loss->times && send(watcher->channel, loss, sizeof(*loss), MSG_NOSIGNAL | flags) > 0)
		*loss = (struct mount_loss){ .step = loss->step };
}

static void count_loss(struct watched *mount)
{
	mount->losses++;
	mount->unreported.times++;
	mount->unreported.ms += clock_ms() - mount->lost_at + 1;
}

static __attribute__((noreturn)) void finish(const struct watcher *watcher)
{
	for (size_t i = 0; i < watcher->count; i++)
		report(watcher, &watcher->list[i], 0);
	_exit(0);
}

/* The supervisor should have the reason before it finds the jail gone, but must not delay the end.
 */
static __attribute__((noreturn)) void end_jail(const struct watcher *watcher, struct watched *mount,
					       const struct err *err)
{
	count_loss(mount);
	mount->unreported.fatal = true;
	mount->unreported.err = *err;
	report(watcher, mount, MSG_DONTWAIT);
	(void)shutdown(watcher->jail->control, SHUT_RDWR);
	finish(watcher);
}

/* Without the table nothing can be promised. The supervisor reports the watcher's end. */
static void read_table(const struct watcher *watcher)
{
	if (mount_table_read(&watcher->jail->table, watcher->jail->mountinfo) == 0)
		return;
	(void)shutdown(watcher->jail->control, SHUT_RDWR);
	finish(watcher);
}

/* Returns 0 when @mount is back, 1 if the host has nothing there for now, or -1. */
static int mount_again(struct watcher *watcher, struct watched *mount, struct err *err)
{
	const struct restore *restore = &watcher->jail->restore;

	if (check_restorable(restore->built, mount->step, err) < 0)
		return -1;
	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		const struct mount_row *row;

		/* A holder that has gone again is restored first, at the next look. */
		if (mount->holder && !is_in_place(watcher, mount->holder))
			return 1;
		if (restore_step(restore, mount->step, err) < 0) {
			if (err->errnum == ENOENT)
				return 1;
			if (err->errnum == ETIMEDOUT)
				return -1;
			read_table(watcher);
			continue;
		}
		read_table(watcher);
		row = mount_table_at(&watcher->jail->table, mount->step->dest);
		mount->id = row ? row->id : 0;
		if (is_in_place(watcher, mount))
			return 0;
		mount->id = 0;
		err_set(err, "it is lost again each time");
	}
	return -1;
}

static void mend(struct watcher *watcher, struct watched *mount)
{
	const struct plan *built = watcher->jail->restore.built;
	struct err err = { 0 };
	int result;

	/* What is to be concealed is not exposed while it does not exist. */
	if (mount->id || step_conceals(built, mount->step))
		mount->lost_at = watcher->since;
	mount->id = 0;
	watcher->renew = true; /* any directory on the way to it may be a new one */
	result = mount_again(watcher, mount, &err);
	/* An added tree with nothing in it to guard has only closed, as when it is deleted. */
	if (result < 0 && watcher->jail->added && watcher->count == 1) {
		watcher->jail->excused[mount->unreported.step] = true;
		return;
	}
	if (result < 0)
		end_jail(watcher, mount, &err);
	watcher->waiting |= result > 0;
	if (result > 0)
		return;
	count_loss(mount);
	if (mount->losses <= ALWAYS_REPORTED || !(mount->losses & (mount->losses - 1)))
		report(watcher, mount, MSG_DONTWAIT);
}

static void look(struct watcher *watcher)
{
	watcher->waiting = false;
	read_table(watcher);
	for (size_t i = 0; i < watcher->count; i++)
		if (!is_in_place(watcher, &watcher->list[i]) &&
		    !is_excused(watcher, &watcher->list[i]))
			mend(watcher, &watcher->list[i]);
}

/* A user has few instances, and may have a step on each core of a node. */
static bool needs_inotify(const struct watcher *watcher)
{
	for (size_t i = 0; i < watcher->count; i++)
		if (watcher->list[i].holder &&
		    (!watcher->jail->in_job ||
		     step_conceals(watcher->jail->restore.built, watcher->list[i].step)))
			return true;
	return false;
}

static void watch_directories(struct watcher *watcher)
{
	watcher->renew = watcher->blind = false;
	if (watcher->events < 0 && needs_inotify(watcher))
		watcher->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	for (size_t i = 0; i < watcher->count; i++) {
		const struct watched *mount = &watcher->list[i];
		auto_free char *path = xstrdup(mount->step->dest);

		while (mount->holder && !streq(path, mount->holder->step->dest)) {
			if (!strv_has(&watcher->names, path_base(path)))
				strv_push(&watcher->names, path_base(path));
			str_replace(&path, path_parent(path));
			watcher->blind |= inotify_add_watch(watcher->events, path, EVENTS) < 0;
		}
	}
}

/* The jail chose an event's name, which is compared and never opened. */
static bool read_events(const struct watcher *watcher)
{
	char data[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t len = read(watcher->events, data, sizeof(data));
	bool matters = false;

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const void *)(data + at);

		matters |= !event->len || strv_has(&watcher->names, event->name);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return matters;
}

/* Returns false once the supervisor has finished or died. */
static bool await_change(struct watcher *watcher, int timeout_ms)
{
	long long began = clock_ms();

	for (;;) {
		struct pollfd fds[] = { { watcher->channel, POLLIN, 0 },
					{ watcher->jail->mountinfo, POLLPRI, 0 },
					{ watcher->events, POLLIN, 0 } };
		int ready = poll(fds, ARRAY_LEN(fds), timeout_ms);
		bool due = ready <= 0 || (timeout_ms >= 0 && clock_ms() - began >= timeout_ms);

		watcher->since = due ? began : clock_ms();
		if (fds[0].revents || fds[1].revents || due || read_events(watcher))
			return !fds[0].revents;
	}
}

/* The jail is over, so there is nothing to restore; but it may have used its last moment. */
static void last_look(struct watcher *watcher)
{
	read_table(watcher);
	for (size_t i = 0; i < watcher->count; i++) {
		struct watched *mount = &watcher->list[i];

		if (mount->id && mount->holder && !is_in_place(watcher, mount) &&
		    !is_excused(watcher, mount)) {
			mount->lost_at = watcher->since;
			mount->unreported.too_late = true;
			count_loss(mount);
		}
	}
}

void mount_watcher_run(struct mount_watch *watch, int channel)
{
	const int kept[] = { channel, watch->mountinfo, watch->control,
			     watch->restore.mount_namespace };
	struct watcher watcher = { .jail = watch, .channel = channel, .events = -1, .renew = true };
	bool running;

	/* It must not stop with the supervisor's group, and hold nobody's pipe open. */
	(void)setsid();
	(void)prctl(PR_SET_DUMPABLE, 0);
	(void)prctl(PR_SET_NAME, "sjail-mounts");
	(void)fd_close_from(0, kept, ARRAY_LEN(kept));
	(void)fd_fill_stdio();
	watch->restore.table = &watch->table;
	list_mounts(&watcher);
	running = await_change(&watcher, QUIET_START_MS);
	while (running) {
		look(&watcher);
		/* What happened before a watch began raised no event. Nor does another host. */
		if (watcher.renew) {
			watch_directories(&watcher);
			look(&watcher);
		}
		running = await_change(&watcher, watcher.blind || watcher.waiting ? BLIND_MS : -1);
	}
	if (watch->added)
		(void)shutdown(watch->control, SHUT_RDWR);
	last_look(&watcher);
	finish(&watcher);
}
