/*
 * Outside, writing in the jail's own tree. No link is followed. No file is written in place, where
 * a hard link could lead elsewhere: each is made beside its name and renamed over it, so after a
 * kill every file is whole, and the same undo can go on.
 */
#include "run/checkpoint/restore.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#define DRAFT_PREFIX ".sjail-undo-"
#define ASIDE_PREFIX "sjail-kept-"

struct restore {
	struct changes *changes;
	struct cursor old, now;
	bool *touched;	  /* old directories in which something was made or removed */
	uint32_t *source; /* for each group, an entry that is right already, or 0 */
};

static bool is_hopeless(const struct changes *changes, const struct change *change)
{
	const struct entry *old = change->old == NO_ENTRY ? NULL : &changes->old->v[change->old];

	/* A directory may have some entries that are covered. */
	if (change->obstacle == OBSTACLE_NOT_COVERED)
		return !old || !S_ISDIR(old->mode);
	/* What is left of a file that was written and then deleted is better than nothing. */
	if (change->obstacle == OBSTACLE_OVERWRITTEN)
		return change->kind != CHANGE_REMOVED;
	return change->obstacle;
}

static bool needs_work(const struct changes *changes, const struct change *change)
{
	return change->chosen && change->kind > CHANGE_MODE && !is_hopeless(changes, change);
}

void restore_mark_at_stake(struct changes *changes)
{
	for (const struct change *change = changes->v; change < changes->v + changes->n; change++)
		if (needs_work(changes, change) && change->now != NO_ENTRY)
			changes->now->v[change->now].flags |= ENTRY_AT_STAKE;
}

static void failed(struct change *change)
{
	change->errnum = errno;
	change->obstacle = errno == EBADMSG ? OBSTACLE_DAMAGED : OBSTACLE_ERRNO;
}

/* The directory around @change, made writable. */
static int open_parent(struct restore *restore, const struct change *change)
{
	struct changes *changes = restore->changes;
	const struct change *parent = &changes->v[change_parent(changes, change)];
	int dir = change->old == NO_ENTRY ? cursor_directory(&restore->now, parent->now) :
					    cursor_directory(&restore->old, parent->old);
	struct entry *now = parent->now == NO_ENTRY ? NULL : &changes->now->v[parent->now];

	if (parent->old != NO_ENTRY)
		restore->touched[parent->old] = true;
	if (dir >= 0 && now && S_ISDIR(now->mode) && (~now->mode & S_IRWXU) &&
	    !(now->flags & ENTRY_OPENED) && chmod(fd_name(dir).text, now->mode | S_IRWXU) == 0)
		now->flags |= ENTRY_OPENED;
	return dir;
}

/* May the file be destroyed? It must be kept, and still be what was kept. */
static enum obstacle judge_loss(const struct entry *saved, int dir, const char *name)
{
	struct entry found = { 0 };

	if (entry_stat(&found, dir, name) < 0)
		return OBSTACLE_NONE;
	if (S_ISDIR(saved->mode) && S_ISDIR(found.mode))
		return OBSTACLE_NONE;
	if (!entry_looks_same(saved, &found))
		return OBSTACLE_CHANGED_AGAIN;
	if (S_ISREG(saved->mode) && (!saved->kept || saved->gap == GAP_CHANGING))
		return OBSTACLE_NOT_SAVED;
	return OBSTACLE_NONE;
}

static int set_aside(struct change *change, int dir, const char *name)
{
	auto_free char *random = text_random_hex(4);
	auto_free char *aside = xasprintf(ASIDE_PREFIX "%s-%.200s", random, name);

	change->obstacle = OBSTACLE_SET_ASIDE;
	return renameat(dir, name, dir, aside);
}

static void remove_entry(struct restore *restore, struct change *change)
{
	const struct entry *now = &restore->changes->now->v[change->now];
	const char *name = entry_name(restore->changes->now, change->now);
	int dir = open_parent(restore, change);
	enum obstacle obstacle = dir < 0 ? OBSTACLE_NONE : judge_loss(now, dir, name);

	if (dir >= 0 && !obstacle &&
	    (unlinkat(dir, name, S_ISDIR(now->mode) ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT))
		return;
	if (dir >= 0 && change->kind == CHANGE_REPLACED && obstacle != OBSTACLE_CHANGED_AGAIN &&
	    set_aside(change, dir, name) == 0)
		return;
	if (obstacle)
		change->obstacle = (uint8_t)obstacle;
	else
		failed(change);
}

/* @fd may have O_PATH. A group that the user has left is not worth a failure. */
static int set_attributes(int fd, const struct entry *old)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
					  { old->mtime, old->mtime_ns } };
	mode_t mode = old->mode & ~(mode_t)S_IFMT;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	if (st.st_gid != old->gid &&
	    fchownat(fd, "", (uid_t)-1, old->gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0 &&
	    fstat(fd, &st) < 0)
		return -1;
	/* The copy of a colleague's program must not run as the user. */
	if (S_ISREG(old->mode) && (st.st_uid != old->uid || st.st_gid != old->gid))
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	if (st.st_mtim.tv_sec != old->mtime || st.st_mtim.tv_nsec != old->mtime_ns)
		(void)utimensat(AT_FDCWD, fd_name(fd).text, times, 0);
	if (S_ISLNK(st.st_mode) || (st.st_mode & ~(mode_t)S_IFMT) == mode)
		return 0;
	return chmod(fd_name(fd).text, mode);
}

static int make_file(struct restore *restore, const struct change *change, int dir,
		     const char *draft)
{
	const struct changes *changes = restore->changes;
	const struct entry *old = &changes->old->v[change->old];
	auto_cursor struct cursor cursor = CURSOR(changes->root, changes->old);
	uint32_t source = restore->source[change->group];
	auto_fd int fd = -1, same = source ? cursor_open(&cursor, source) : -1;

	if (same >= 0 && linkat(AT_FDCWD, fd_name(same).text, dir, draft, AT_SYMLINK_FOLLOW) == 0)
		return 0;
	if (old->kept == KEPT_LINK)
		return linkat(changes->blobs->dir, blob_name(old->blob).text, dir, draft, 0);
	fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0 || blobs_extract(changes->blobs, old, fd) < 0)
		return -1;
	/* NFS reports a full disk only here. */
	return close(take_fd(&fd));
}

static int make_draft(struct restore *restore, const struct change *change, int dir,
		      const char *draft)
{
	const struct manifest *manifest = restore->changes->old;
	struct entry old = manifest->v[change->old], made = { 0 };
	auto_fd int fd = -1;
	int result;

	if (S_ISREG(old.mode))
		result = make_file(restore, change, dir, draft);
	else if (S_ISLNK(old.mode))
		result = symlinkat(entry_target(manifest, change->old), dir, draft);
	else
		result = mknodat(dir, draft, (old.mode & S_IFMT) | 0600, 0);
	fd = result < 0 ? -1 : openat(dir, draft, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || entry_stat(&made, fd, "") < 0)
		return -1;
	/* It must not pass for the original. */
	if (change->obstacle == OBSTACLE_OVERWRITTEN) {
		old.mtime = made.mtime;
		old.mtime_ns = made.mtime_ns;
	}
	return set_attributes(fd, &old);
}

static int clear_name(struct restore *restore, struct change *change, int dir, const char *name)
{
	enum obstacle obstacle = OBSTACLE_CHANGED_AGAIN;
	struct stat st;

	if (change->kind == CHANGE_MODIFIED)
		obstacle = judge_loss(&restore->changes->now->v[change->now], dir, name);
	else if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (obstacle == OBSTACLE_NOT_SAVED)
		return set_aside(change, dir, name);
	change->obstacle = (uint8_t)obstacle;
	return obstacle ? -1 : 0;
}

static void put_back(struct restore *restore, struct change *change)
{
	const struct manifest *old = restore->changes->old;
	const char *name = entry_name(old, change->old);
	auto_free char *random = text_random_hex(6), *draft = xasprintf(DRAFT_PREFIX "%s", random);
	int dir = open_parent(restore, change);

	if (dir < 0 || (S_ISDIR(old->v[change->old].mode) && mkdirat(dir, name, 0700) < 0))
		failed(change);
	if (dir < 0 || S_ISDIR(old->v[change->old].mode))
		return;
	if (make_draft(restore, change, dir, draft) == 0 &&
	    clear_name(restore, change, dir, name) == 0 && renameat(dir, draft, dir, name) == 0) {
		if (!restore->source[change->group])
			restore->source[change->group] = change->old;
	} else if (change->obstacle != OBSTACLE_CHANGED_AGAIN) {
		failed(change);
	}
	/* A rename does nothing if both names are the same file. */
	(void)unlinkat(dir, draft, 0);
}

static void close_directory(struct cursor *cursor, uint32_t index)
{
	const struct entry *now = &cursor->manifest->v[index];
	int dir = now->flags & ENTRY_OPENED ? cursor_directory(cursor, index) : -1;

	if (dir >= 0)
		(void)chmod(fd_name(dir).text, now->mode);
}

void restore_nothing(struct changes *changes)
{
	auto_cursor struct cursor cursor = CURSOR(changes->root, changes->now);

	for (uint32_t i = changes->now->n; i-- > 0;)
		close_directory(&cursor, i);
}

static void fix_attributes(struct restore *restore, struct change *change)
{
	const struct changes *changes = restore->changes;
	struct entry old = changes->old->v[change->old];
	const struct entry *now = change->now == NO_ENTRY ? NULL : &changes->now->v[change->now];
	bool due = change->kind == CHANGE_TIME || change->kind == CHANGE_MODE;
	auto_fd int fd = -1;

	if (change->kind == CHANGE_UNKNOWN && now) {
		due = old.mode != now->mode || old.gid != now->gid || (now->flags & ENTRY_OPENED);
		old.mtime = now->mtime;
		old.mtime_ns = now->mtime_ns;
	} else if (S_ISDIR(old.mode)) {
		due = change->kind || restore->touched[change->old] ||
		      (now && (now->flags & ENTRY_OPENED));
	}
	if (!change->chosen && now)
		close_directory(&restore->now, change->now);
	if (!change->chosen || !due)
		return;
	fd = cursor_open(&restore->old, change->old);
	if ((fd < 0 || set_attributes(fd, &old) < 0) && !change->obstacle)
		failed(change);
}

static void remove_new(struct restore *restore, struct progress *progress)
{
	struct changes *changes = restore->changes;

	for (uint32_t i = changes->now->n - 1; i > 0; i--) {
		struct change *change =
			changes->of_now[i] == NO_ENTRY ? NULL : &changes->v[changes->of_now[i]];

		/* fix_attributes() sees to the directories that both manifests have. */
		if (change && change->kind != CHANGE_ADDED && change->kind != CHANGE_REPLACED)
			continue;
		progress_step(progress, changes->now->n - i, "files cleared");
		close_directory(&restore->now, i);
		changes->now->v[i].flags &= (uint8_t)~ENTRY_OPENED;
		if (change && needs_work(changes, change))
			remove_entry(restore, change);
	}
}

void restore_changes(struct changes *changes, struct progress *progress)
{
	auto_free uint32_t *source = xcalloc(changes->old->n, sizeof(*source));
	auto_free bool *touched = xcalloc(changes->old->n, sizeof(*touched));
	struct restore restore = { changes, CURSOR(changes->root, changes->old),
				   CURSOR(changes->root, changes->now), touched, source };
	mode_t mask = umask(077);

	for (uint32_t i = 1; i < changes->old->n; i++)
		if (changes->v[i].now != NO_ENTRY && changes->v[i].kind <= CHANGE_MODE &&
		    !source[changes->v[i].group])
			source[changes->v[i].group] = i;
	remove_new(&restore, progress);
	cursor_close(&restore.old);
	cursor_close(&restore.now);
	for (uint32_t i = 1; i < changes->old->n; i++) {
		struct change *change = &changes->v[i];

		if (needs_work(changes, change) ||
		    (change->kind == CHANGE_REPLACED && change->obstacle == OBSTACLE_SET_ASIDE)) {
			progress_step(progress, i, "files put back");
			put_back(&restore, change);
		}
	}
	/* Deepest first: a directory's own mode may shut us out of it. */
	for (uint32_t i = changes->old->n; i-- > 0;)
		fix_attributes(&restore, &changes->v[i]);
	cursor_close(&restore.old);
	cursor_close(&restore.now);
	umask(mask);
}
