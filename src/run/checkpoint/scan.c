/*
 * Outside, on the jail's own tree. Each directory is opened from the project's top without
 * following a link, and each name relative to it. There is no recursion, so depth costs no stack.
 */
#include "run/checkpoint/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define PATH_BYTES_MAX 32768
#define NS 1000000000LL
/* How long a ctime may stand still: on Lustre, which has whole seconds, and elsewhere. */
#define COARSE_TICK_NS (2 * NS)
#define FINE_TICK_NS (NS / 20)

static bool is_recent(const struct statx_timestamp *ctime)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	if (ctime->tv_sec > now.tv_sec || ctime->tv_sec < now.tv_sec - 3)
		return ctime->tv_sec > now.tv_sec;
	return (now.tv_sec - ctime->tv_sec) * NS + now.tv_nsec - ctime->tv_nsec <
	       (ctime->tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS);
}

static int stat_with_device(struct entry *entry, int dir, const char *name, dev_t *device)
{
	struct statx st;

	/* A cached answer can miss what a job on another node wrote in the last minute. */
	if (statx(dir, name,
		  AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_FORCE_SYNC |
			  (name[0] ? 0 : AT_EMPTY_PATH),
		  STATX_BASIC_STATS, &st) < 0)
		return -1;
	*device = makedev(st.stx_dev_major, st.stx_dev_minor);
	entry->inode = st.stx_ino;
	entry->mode = st.stx_mode;
	entry->uid = st.stx_uid;
	entry->gid = st.stx_gid;
	entry->mtime = st.stx_mtime.tv_sec;
	entry->mtime_ns = st.stx_mtime.tv_nsec;
	if (!S_ISREG(st.stx_mode))
		return 0;
	entry->size = st.stx_size;
	entry->ctime_ns = (uint64_t)st.stx_ctime.tv_sec * NS + st.stx_ctime.tv_nsec;
	entry->flags &= (uint8_t) ~(ENTRY_RECENT | ENTRY_SHARED);
	entry->flags |= (is_recent(&st.stx_ctime) ? ENTRY_RECENT : 0) |
			(st.stx_nlink > 1 ? ENTRY_SHARED : 0);
	return 0;
}

int entry_stat(struct entry *entry, int dir, const char *name)
{
	dev_t device;

	return stat_with_device(entry, dir, name, &device);
}

/* In pieces, since a jail can nest directories beyond PATH_MAX. Spoils @path. */
static int open_directory(int root, char *path)
{
	auto_fd int at = -1;

	for (char *rest = path; rest;) {
		char *cut = strlen(rest) < PATH_MAX ? NULL : memrchr(rest, '/', PATH_MAX);
		auto_fd int parent = take_fd(&at);

		if (cut)
			*cut++ = '\0';
		at = file_open_nolinks(parent < 0 ? root : parent, rest, O_PATH | O_DIRECTORY, 0);
		rest = at < 0 ? NULL : cut;
	}
	return take_fd(&at);
}

void cursor_close(struct cursor *cursor)
{
	fd_release(&cursor->fd);
}

int cursor_directory(struct cursor *cursor, uint32_t index)
{
	auto_free char *path = NULL;

	if (!index)
		return cursor->root;
	if (cursor->fd >= 0 && cursor->index == index)
		return cursor->fd;
	cursor_close(cursor);
	path = entry_path(cursor->manifest, index);
	cursor->index = index;
	cursor->fd = open_directory(cursor->root, path);
	return cursor->fd;
}

int cursor_open(struct cursor *cursor, uint32_t index)
{
	const struct entry *entry = &cursor->manifest->v[index];
	int dir = cursor_directory(cursor, entry->parent);
	auto_fd int fd = -1;
	struct stat st;

	if (dir < 0)
		return -1;
	fd = index ? openat(dir, entry_name(cursor->manifest, index),
			    O_PATH | O_NOFOLLOW | O_CLOEXEC) :
		     fcntl(dir, F_DUPFD_CLOEXEC, 0);
	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if ((st.st_mode & S_IFMT) == (entry->mode & S_IFMT))
		return take_fd(&fd);
	errno = ESTALE;
	return -1;
}

int reopen_to_read(int fd, bool open_up)
{
	/* Without O_NONBLOCK, a jail's lease on the file would hold this up. */
	const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
	const struct fd_name name = fd_name(fd);
	/* A read must not cost a write of the inode. Only a file's owner may ask for that. */
	int reader = open(name.text, flags | O_NOATIME);
	struct stat st;

	if (reader < 0 && errno == EPERM)
		reader = open(name.text, flags);
	if (reader >= 0 || errno != EACCES || !open_up || fstat(fd, &st) < 0 ||
	    chmod(name.text, st.st_mode | S_IRUSR) < 0)
		return reader;
	reader = open(name.text, flags);
	(void)chmod(name.text, st.st_mode);
	return reader;
}

struct walk {
	const struct scan *scan;
	struct manifest *manifest;
	uint32_t capacity, limit;
	dev_t device;
};

static bool is_late(const struct walk *walk)
{
	long long spent = progress_step(walk->scan->progress, walk->manifest->n, "files listed");

	return walk->scan->ms >= 0 && spent >= walk->scan->ms;
}

static void push(struct walk *walk, struct entry *entry, const char *name)
{
	struct manifest *manifest = walk->manifest;

	if (manifest->n == walk->capacity) {
		walk->capacity = walk->capacity * 2 + 1024;
		manifest->v = xreallocarray(manifest->v, walk->capacity, sizeof(*manifest->v));
	}
	entry->name = (uint32_t)manifest->names.len;
	buf_add(&manifest->names, name, strlen(name) + 1);
	manifest->v[manifest->n++] = *entry;
}

static enum gap add_entry(struct walk *walk, uint32_t parent, int dir, const char *name)
{
	struct entry entry = { .parent = parent };
	char *target;
	ssize_t length;
	dev_t device;

	if (stat_with_device(&entry, dir, name, &device) < 0)
		return errno == ENOENT ? GAP_NONE : GAP_UNREADABLE;
	if (S_ISDIR(entry.mode) && device != walk->device)
		entry.gap = GAP_MOUNT;
	push(walk, &entry, name);
	if (!S_ISLNK(entry.mode))
		return GAP_NONE;
	target = buf_reserve(&walk->manifest->names, PATH_MAX + 1);
	length = readlinkat(dir, name, target, PATH_MAX);
	if (length < 0) {
		walk->manifest->n--;
		return GAP_CHANGING;
	}
	target[length] = '\0';
	buf_commit(&walk->manifest->names, (size_t)length + 1);
	return GAP_NONE;
}

static enum gap read_names(const struct walk *walk, DIR *stream, struct strv *names)
{
	const struct dirent *found;

	while (errno = 0, (found = readdir(stream))) {
		if (streq(found->d_name, ".") || streq(found->d_name, ".."))
			continue;
		if (walk->manifest->n + names->n > walk->limit)
			return GAP_FILES;
		if (names->n % 1024 == 1023 && is_late(walk))
			return GAP_TIME;
		strv_push(names, found->d_name);
	}
	return errno ? GAP_UNREADABLE : GAP_NONE;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static enum gap add_entries(struct walk *walk, uint32_t index, DIR *stream)
{
	auto_strv struct strv names = { 0 };
	enum gap gap = read_names(walk, stream, &names);

	/* One huge directory must not use up the limit that the others need. */
	if (!names.n || (gap && index))
		return gap;
	qsort(names.v, names.n, sizeof(*names.v), by_text);
	for (size_t i = 0; i < names.n; i++) {
		enum gap missed;

		if (i % 64 == 63 && is_late(walk))
			return GAP_TIME;
		if (walk->manifest->names.len > MANIFEST_NAMES_MAX - 4 * PATH_MAX)
			return GAP_FILES;
		/* A listing can repeat a name that is being renamed. */
		if (i && streq(names.v[i], names.v[i - 1]))
			continue;
		missed = add_entry(walk, index, dirfd(stream), names.v[i]);
		gap = missed ? missed : gap;
	}
	return gap;
}

static void mark_left_out(const struct walk *walk, uint32_t index, const char *path)
{
	size_t length = index ? strlen(path) + 1 : 0;

	strv_each(left, walk->scan->left_out) {
		uint32_t found;

		if (index && (!starts_with(*left, path) || (*left)[length - 1] != '/'))
			continue;
		found = manifest_find(walk->manifest, index, *left + length, 0);
		if (found != NO_ENTRY)
			walk->manifest->v[found].gap = GAP_LEFT_OUT;
	}
}

/* The gap of the directory at @path in @within, if nothing in it was listed. */
static enum gap earlier_gap(const struct manifest *within, const bool *listed, const char *path)
{
	uint32_t twin = listed ? manifest_find_path(within, path) : NO_ENTRY;

	if (twin == NO_ENTRY || listed[twin] || !S_ISDIR(within->v[twin].mode))
		return GAP_NONE;
	return within->v[twin].gap;
}

static enum gap list_directory(struct walk *walk, uint32_t index, const char *path)
{
	auto_cursor struct cursor cursor = CURSOR(walk->scan->root, walk->manifest);
	struct entry *entry = &walk->manifest->v[index];
	int dir = cursor_directory(&cursor, index);
	auto_fd int fd = -1;
	DIR *stream;
	enum gap gap;

	if (dir < 0)
		return errno == EACCES ? GAP_UNREADABLE : GAP_CHANGING;
	if (walk->scan->open_up && (~entry->mode & (S_IRUSR | S_IXUSR)) &&
	    chmod(fd_name(dir).text, entry->mode | S_IRWXU) == 0)
		entry->flags |= ENTRY_OPENED;
	fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	stream = fd < 0 ? NULL : fdopendir(fd);
	if (!stream)
		return GAP_UNREADABLE;
	take_fd(&fd);
	gap = add_entries(walk, index, stream);
	closedir(stream);
	mark_left_out(walk, index, path);
	return gap;
}

void scan_project(struct manifest *manifest, const struct scan *scan)
{
	struct walk walk = { .scan = scan,
			     .manifest = manifest,
			     .limit = MANIFEST_ENTRIES_MAX - 1 };
	auto_free bool *listed = scan->within ? xcalloc(scan->within->n, sizeof(bool)) : NULL;
	struct entry top = { .mode = S_IFDIR };

	for (uint32_t i = 1; listed && i < scan->within->n; i++)
		listed[scan->within->v[i].parent] = true;
	if (scan->entries >= 0 && scan->entries < walk.limit)
		walk.limit = (uint32_t)scan->entries;
	if (stat_with_device(&top, scan->root, "", &walk.device) < 0)
		top.gap = GAP_UNREADABLE;
	push(&walk, &top, "");
	for (uint32_t i = 0; i < manifest->n; i++) {
		auto_free char *path = NULL;
		enum gap gap;

		if (!S_ISDIR(manifest->v[i].mode) || manifest->v[i].gap)
			continue;
		path = entry_path(manifest, i);
		if (strlen(path) > PATH_BYTES_MAX)
			gap = GAP_DEPTH;
		else if (is_late(&walk))
			gap = GAP_TIME;
		else
			gap = earlier_gap(scan->within, listed, path);
		if (!gap)
			gap = list_directory(&walk, i, path);
		manifest->v[i].gap = (uint8_t)gap;
	}
}
