#include "plan/host_path.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

void resolved_free(struct resolved *resolved)
{
	path_links_free(resolved->links, resolved->link_count);
	free(resolved->real);
	free(resolved->closed);
	*resolved = (struct resolved){ 0 };
}

int resolve_begin_look(const struct policy *policy)
{
	const struct rules *lists[] = { &policy->fs.ro, &policy->fs.rw, &policy->fs.hide,
					&policy->fs.protect, &policy->fs.copy };
	int scope = listing_begin();

	listing_expect(policy->real_home);
	listing_expect(policy->real_project);
	/* sjail's own names are ordinary ones. People also name .snapshot and its like. */
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		rules_each(rule, lists[i]) {
			if (rule->layer > LAYER_AUTO)
				listing_exempt(rule->value);
			listing_exempt(rule->real);
		}
	}
	return scope;
}

static int open_unless_absent(const char *path, int flags)
{
	return listing_lacks(path) ? -1 : file_open_nolinks(AT_FDCWD, path, flags, 0);
}

static int look_up(const char *path, struct stat *st)
{
	auto_fd int fd = -1;

	/* Without O_DIRECTORY, O_PATH would stop at an automount's trigger. */
	fd = file_open_nolinks(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	if (fd < 0 && errno == ENOTDIR)
		fd = file_open_nolinks(AT_FDCWD, path, O_PATH, 0);
	return fd < 0 ? -1 : fstat(fd, st);
}

int resolve_exact(const char *path, struct stat *st)
{
	return listing_lacks(path) ? -1 : look_up(path, st);
}

int resolve_lstat(const char *path, struct stat *st)
{
	return listing_lacks(path) ? -1 : lstat(path, st);
}

int resolve_read(const char *path, struct buf *out, size_t limit)
{
	auto_fd int fd = open_unless_absent(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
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
	auto_fd int fd = open_unless_absent(dir, O_RDONLY | O_DIRECTORY);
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

/* Passes on @walk's failure to look into a directory. */
static int note_missing(struct resolved *out, struct link_walk *walk)
{
	struct stat st;

	if (walk->missing == EACCES && (lstat(walk->missing_in, &st) < 0 || st.st_uid == getuid()))
		out->closed = take_ptr(&walk->missing_in);
	errno = walk->missing;
	return -1;
}

int resolve_refuse_closed(const char *closed, struct err *err)
{
	err_set(err, "cannot hide or protect what is in %s: the directory is closed to you",
		closed);
	return err_remedy(err, "a jail may have done that; check it, and run chmod u+rwx on it");
}

int resolve_path(const char *path, struct resolved *out)
{
	auto_link_walk struct link_walk walk = { 0 };
	int result;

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
	result = link_walk(&walk, path);
	out->links = take_ptr(&walk.links);
	out->link_count = walk.link_count;
	walk.link_count = 0;
	if (result < 0 || walk.missing)
		return result < 0 ? -1 : note_missing(out, &walk);
	/* Had a component changed under the walk, this would meet its link. */
	if (look_up(walk.real, &out->st) < 0) {
		out->closed = errno == EACCES ? take_ptr(&walk.real) : NULL;
		return -1;
	}
	out->real = take_ptr(&walk.real);
	return 0;
}
