#include "jail/plan/resolve.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

void resolved_free(struct resolved *resolved)
{
	for (size_t i = 0; i < resolved->link_count; i++) {
		free(resolved->links[i].path);
		free(resolved->links[i].text);
	}
	free(resolved->links);
	free(resolved->real);
	free(resolved->closed);
	*resolved = (struct resolved){ 0 };
}

int resolve_exact(const char *path, struct stat *st)
{
	auto_fd int fd = -1;

	/* Without O_DIRECTORY, O_PATH would stop at an automount's trigger. */
	fd = file_open_nolinks(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	if (fd < 0 && errno == ENOTDIR)
		fd = file_open_nolinks(AT_FDCWD, path, O_PATH, 0);
	return fd < 0 ? -1 : fstat(fd, st);
}

int resolve_read(const char *path, struct buf *out, size_t limit)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (!S_ISREG(st.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return buf_read_all(out, fd, limit);
}

static unsigned char entry_type(DIR *stream, const struct dirent *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN ||
	    fstatat(dirfd(stream), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return entry->d_type;
	return IFTODT(st.st_mode);
}

int resolve_list(const char *dir, unsigned char type, struct strv *paths)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, dir, O_RDONLY | O_DIRECTORY, 0);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	size_t count = 0;

	if (!stream)
		return -1;
	take_fd(&fd);
	while ((entry = readdir(stream)) && count++ < RESOLVE_ENTRIES_MAX)
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, "..") &&
		    entry_type(stream, entry) == type)
			strv_take(paths, path_join(dir, entry->d_name));
	closedir(stream);
	errno = E2BIG;
	return count > RESOLVE_ENTRIES_MAX ? -1 : 0;
}

/* Notes the link at @path, and returns its text. */
static const char *note_link(struct resolved *out, const char *path, uid_t owner)
{
	char text[PATH_MAX];
	ssize_t length = readlink(path, text, sizeof(text));
	struct path_link *link;

	if (length < 0)
		return NULL;
	if (length == sizeof(text) || out->link_count >= RESOLVE_LINKS_MAX) {
		errno = ELOOP;
		return NULL;
	}
	link = ARRAY_PUSH(out->links, out->link_count);
	*link = (struct path_link){ xstrdup(path), xstrndup(text, (size_t)length), owner };
	return link->text;
}

/* Passes on the failure to look into @dir. */
static int note_failure(struct resolved *out, const char *dir)
{
	int saved = errno;
	struct stat st;

	if (saved == EACCES && (lstat(dir, &st) < 0 || st.st_uid == getuid()))
		out->closed = xstrdup(dir);
	errno = saved;
	return -1;
}

int resolve_refuse_closed(const char *closed, struct err *err)
{
	err_set(err, "cannot hide or protect what is in %s: the directory is closed to you",
		closed);
	return err_remedy(err, "a jail may have done that; check it, and run chmod u+rwx on it");
}

/* Takes the first component off *@rest, and moves *@at there or puts a link's text back. */
static int step(char **at, char **rest, struct resolved *out)
{
	const char *start = *rest + strspn(*rest, "/");
	size_t length = strcspn(start, "/");
	auto_free char *name = xstrndup(start, length);
	auto_free char *next = path_join(*at, name);
	const char *text = "";
	struct stat st;

	if (streq(name, "..")) {
		str_replace(at, path_parent(*at));
	} else if (name[0] && !streq(name, ".")) {
		if (lstat(next, &st) < 0)
			return note_failure(out, *at);
		if (S_ISLNK(st.st_mode))
			text = note_link(out, next, st.st_uid);
		else
			str_replace(at, take_ptr(&next));
		if (!text)
			return -1;
		if (text[0] == '/')
			str_replace(at, xstrdup("/"));
	}
	str_replace(rest, xasprintf("%s%s", text, start + length));
	return 0;
}

int resolve_path(const char *path, struct resolved *out)
{
	auto_free char *at = NULL;
	auto_free char *rest = NULL;

	if (path[0] != '/') {
		errno = EINVAL;
		return -1;
	}
	/* Most paths hold no link, and one call shows it. */
	if (resolve_exact(path, &out->st) == 0) {
		out->real = path_clean(path);
		return 0;
	}
	if (errno != ELOOP && errno != ENOTDIR && errno != EINVAL && errno != EACCES)
		return -1;
	at = xstrdup("/");
	rest = xstrdup(path);
	while (rest[0])
		if (step(&at, &rest, out) < 0)
			return -1;
	/* Had a component changed under the walk, this would meet its link. */
	if (resolve_exact(at, &out->st) < 0) {
		out->closed = errno == EACCES ? take_ptr(&at) : NULL;
		return -1;
	}
	out->real = take_ptr(&at);
	return 0;
}
