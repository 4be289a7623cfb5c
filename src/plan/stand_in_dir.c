/*
 * Runs outside the jail. A directory's files go one way, from the real one to the copy. The copy is
 * hostile: no link in it is followed, and its bytes are only compared.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/stand_ins.h"
#include "policy/state.h"

#define ENTRIES_MAX 512
#define BYTES_MAX (16U << 20)

/* Zeroed is empty. */
struct scan {
	struct json_object *files; /* each file's and link's relative path -> its mark */
	size_t entries, bytes;
	bool complete;
};

static void scan_free(struct scan *scan)
{
	json_object_put(scan->files);
}
#define auto_scan __attribute__((cleanup(scan_free)))

/* Git's sample hooks do nothing, and each repository has over a dozen. */
static bool is_left_out(const struct stand_in *copy, const char *name)
{
	return streq(name, ".") || streq(name, "..") ||
	       (ends_with(copy->path, "/hooks") && ends_with(name, ".sample"));
}

static bool scan_one(struct scan *scan, const struct stand_in *copy, int top, const char *dir,
		     struct strv *dirs)
{
	int fd = file_open_nolinks(top, dir, O_RDONLY | O_DIRECTORY, 0);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	struct stat st;

	if (!stream) {
		fd_release(&fd);
		return false;
	}
	while (scan->entries <= ENTRIES_MAX && (entry = readdir(stream))) {
		auto_free char *path =
			streq(dir, ".") ? xstrdup(entry->d_name) : path_join(dir, entry->d_name);
		auto_free char *mark = NULL;

		if (is_left_out(copy, entry->d_name) ||
		    fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		scan->entries++;
		if (S_ISDIR(st.st_mode)) {
			strv_push(dirs, path);
		} else if (S_ISREG(st.st_mode) || S_ISLNK(st.st_mode)) {
			scan->bytes += st.st_size > BYTES_MAX ? BYTES_MAX + 1 : (size_t)st.st_size;
			mark = stand_in_mark(&st);
			json_add_str(scan->files, path, mark);
		}
	}
	closedir(stream);
	return scan->entries <= ENTRIES_MAX && scan->bytes <= BYTES_MAX;
}

static void scan_tree(struct scan *scan, const struct stand_in *copy, int top)
{
	auto_strv struct strv dirs = { 0 };

	scan_free(scan);
	*scan = (struct scan){ .files = json_object_new_object(), .complete = top >= 0 };
	strv_push(&dirs, ".");
	for (size_t i = 0; scan->complete && i < dirs.n; i++)
		scan->complete = scan_one(scan, copy, top, dirs.v[i], &dirs);
}

static char *digest_of(const struct scan *real, const struct scan *own)
{
	auto_free char *both =
		xasprintf("%s %d %s", json_text(real->files), own->complete, json_text(own->files));

	return real->complete ? state_hash(both) : NULL;
}

static int open_top(int dir, const char *path)
{
	return file_open_nolinks(dir, path, O_PATH | O_DIRECTORY, 0);
}

char *stand_in_dir_digest(const struct stand_in *copy)
{
	auto_fd int real_top = open_top(AT_FDCWD, copy->path);
	auto_fd int own_top = open_top(copy->copies, copy->name);
	auto_scan struct scan real = { 0 };
	auto_scan struct scan own = { 0 };

	scan_tree(&real, copy, real_top);
	scan_tree(&own, copy, own_top);
	return digest_of(&real, &own);
}

static int open_parent(int top, const char *path)
{
	auto_free char *parent = path_parent(path);

	return open_top(top, parent);
}

/* Reads a file, or a link's text. Returns its mode, or 0. */
static mode_t read_entry(int top, const char *path, struct buf *data)
{
	auto_fd int dir = open_parent(top, path);
	auto_fd int fd = -1;
	ssize_t len = readlinkat(dir, path_base(path), buf_reserve(data, PATH_MAX), PATH_MAX);
	struct stat st;

	buf_commit(data, len > 0 ? (size_t)len : 0);
	if (len > 0)
		return S_IFLNK;
	fd = file_open_nolinks(dir, path_base(path), O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
	    buf_read_all(data, fd, BYTES_MAX) < 0)
		return 0;
	return st.st_mode & (S_IFMT | 0777);
}

static int copy_entry(int from, int to, const char *path)
{
	auto_free char *parent = path_parent(path);
	auto_fd int dir = file_make_dirs_nolinks(to, parent, 0755, NULL);
	auto_buf struct buf data = { 0 };
	mode_t mode = read_entry(from, path, &data);

	if (!mode || dir < 0)
		return -1;
	if (S_ISREG(mode))
		return file_replace(dir, path_base(path), buf_str(&data), data.len, mode & 0777);
	(void)unlinkat(dir, path_base(path), 0);
	return symlinkat(buf_str(&data), dir, path_base(path));
}

static bool is_same_entry(int real_top, int own_top, const char *path)
{
	auto_buf struct buf real = { 0 };
	auto_buf struct buf own = { 0 };
	mode_t kind = S_IFMT | S_IXUSR, mode = read_entry(real_top, path, &real);

	return mode && (mode & kind) == (read_entry(own_top, path, &own) & kind) &&
	       real.len == own.len && memcmp(buf_str(&real), buf_str(&own), real.len) == 0;
}

/* What the user has changed since @before replaces the jail's version. */
static void carry_in(struct json_object *before, struct json_object *now, int real_top, int own_top)
{
	json_object_object_foreach(before, gone, old_mark) {
		auto_fd int dir = json_get_str(now, gone) ? -1 : open_parent(own_top, gone);

		(void)old_mark;
		if (dir >= 0)
			(void)unlinkat(dir, path_base(gone), 0);
	}
	json_object_object_foreach(now, path, mark) {
		const char *old = json_get_str(before, path);

		/* One that cannot be copied is then reported as a file that differs. */
		if (!old || !streq(old, json_as_str(mark)))
			(void)copy_entry(real_top, own_top, path);
	}
}

static void find_held(const struct stand_in *copy, const struct scan *real, const struct scan *own,
		      int real_top, int own_top)
{
	if (!own->complete) {
		json_add_str(copy->held, "(more than sjail compares)", "");
		return;
	}
	json_object_object_foreach(own->files, path, mark)
		if (!is_same_entry(real_top, own_top, path))
			json_add_str(copy->held, path, json_as_str(mark));
	json_object_object_foreach(real->files, name, real_mark)
		if (real_mark && !json_get_str(own->files, name))
			json_add_str(copy->held, name, "");
}

int stand_in_dir_sync(const struct stand_in *copy, char **digest)
{
	auto_fd int real_top = open_top(AT_FDCWD, copy->path);
	auto_fd int own_top = open_top(copy->copies, copy->name);
	auto_scan struct scan real = { 0 };
	auto_scan struct scan own = { 0 };

	if (own_top < 0 || !json_get(copy->entry, "files", json_type_object))
		json_object_object_add(copy->entry, "files", json_object_new_object());
	if (own_top < 0) {
		(void)unlinkat(copy->copies, copy->name, 0);
		own_top = file_make_dirs_nolinks(copy->copies, copy->name, 0755, NULL);
	}
	scan_tree(&real, copy, real_top);
	if (own_top < 0 || !real.complete)
		return -1;
	carry_in(json_get(copy->entry, "files", json_type_object), real.files, real_top, own_top);
	json_object_object_add(copy->entry, "files", json_object_get(real.files));
	scan_tree(&own, copy, own_top);
	find_held(copy, &real, &own, real_top, own_top);
	*digest = digest_of(&real, &own);
	return 0;
}
