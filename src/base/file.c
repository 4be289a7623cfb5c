#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#define NO_SYMLINKS 0x04 /* RESOLVE_NO_SYMLINKS */

/* Deeper directories are moved to the top first, so that depth costs no descriptors or stack. */
#define REMOVE_DEPTH_MAX 32

/* For kernels before 5.6. */
static int open_by_steps(int dir, const char *path, const struct strv *names, int flags,
			 mode_t mode)
{
	auto_fd int at = openat(dir, path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

	for (size_t i = 0; at >= 0 && i + 1 < names->n; i++) {
		int next = openat(at, names->v[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		fd_release(&at);
		at = next;
	}
	if (at < 0)
		return -1;

	auto_fd int fd = openat(at, names->n ? names->v[names->n - 1] : ".",
				flags | O_NOFOLLOW | O_CLOEXEC, mode);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (S_ISLNK(st.st_mode)) {
		errno = ELOOP;
		return -1;
	}
	return take_fd(&fd);
}

int file_open_nolinks(int dir, const char *path, int flags, mode_t mode)
{
	struct {
		uint64_t flags, mode, resolve;
	} how = { (uint64_t)(flags & ~O_NOFOLLOW) | O_CLOEXEC, flags & O_CREAT ? mode : 0,
		  NO_SYMLINKS };
	auto_strv struct strv names = { 0 };
	int fd;

	strv_split(&names, path, "/");
	if (!path[0] || strv_has(&names, "..")) {
		errno = EINVAL;
		return -1;
	}
	fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
	if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
		return fd;
	return open_by_steps(dir, path, &names, flags, mode);
}

int file_open_fresh(const char *top, const char *path, int flags)
{
	auto_fd int at = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_strv struct strv names = { 0 };

	strv_split(&names, path, "/");
	for (size_t i = 0; at >= 0 && i < names.n; i++) {
		auto_fd int parent = take_fd(&at);

		at = openat(parent, names.v[i],
			    (i + 1 < names.n ? O_RDONLY | O_DIRECTORY : flags) | O_CLOEXEC);
	}
	return take_fd(&at);
}

int file_read(int dir, const char *path, struct buf *out, size_t limit)
{
	auto_fd int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (!S_ISREG(st.st_mode)) {
		errno = S_ISDIR(st.st_mode) ? EISDIR : EINVAL;
		return -1;
	}
	return buf_read_all(out, fd, limit);
}

int file_replace(int dir, const char *path, const void *data, size_t len, mode_t mode)
{
	auto_free char *suffix = text_random_hex(6);
	auto_free char *temporary = xasprintf("%s.%s", path, suffix);
	int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	int result, saved;

	if (fd < 0)
		return -1;
	result = fd_write_all(fd, data, len);
	/* NFS reports a full disk only here. */
	if (close(fd) == 0 && result == 0 && renameat(dir, temporary, dir, path) == 0)
		return 0;
	saved = errno;
	unlinkat(dir, temporary, 0);
	errno = saved;
	return -1;
}

int file_make_dirs(const char *path, mode_t mode)
{
	const char *slash = strrchr(path, '/');
	auto_free char *parent = NULL;

	/* On NFS a cache can answer the first, and never the second. */
	if (access(path, F_OK) == 0 || mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !slash || slash == path)
		return -1;
	parent = xstrndup(path, (size_t)(slash - path));
	if (file_make_dirs(parent, mode) < 0)
		return -1;
	return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

int file_make_dirs_nolinks(int dir, const char *path, mode_t mode,
			   int (*clear)(int parent, const char *name))
{
	auto_fd int at = openat(dir, ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_strv struct strv names = { 0 };

	strv_split(&names, path, "/");
	for (size_t i = 0; at >= 0 && i < names.n; i++) {
		auto_fd int parent = take_fd(&at);

		if (clear && clear(parent, names.v[i]) < 0)
			return -1;
		at = file_open_nolinks(parent, names.v[i], O_PATH | O_DIRECTORY, 0);
		if (at < 0 && errno == ENOENT &&
		    (mkdirat(parent, names.v[i], mode) == 0 || errno == EEXIST))
			at = file_open_nolinks(parent, names.v[i], O_PATH | O_DIRECTORY, 0);
	}
	return take_fd(&at);
}

struct removal {
	int top;
	dev_t device;
	bool moved; /* a deep directory went to the top, which needs another pass */
};

static int remove_entry(struct removal *removal, int dir, const char *name, int depth);

static int empty_directory(struct removal *removal, int fd, int depth)
{
	auto_fd int copy = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = copy < 0 ? NULL : fdopendir(copy);
	const struct dirent *entry;
	int failure = 0;

	if (!stream)
		return -1;
	take_fd(&copy);
	while ((entry = readdir(stream)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    remove_entry(removal, fd, entry->d_name, depth + 1) < 0)
			failure = errno;
	closedir(stream);
	errno = failure;
	return failure ? -1 : 0;
}

static int remove_entry(struct removal *removal, int dir, const char *name, int depth)
{
	auto_fd int fd = -1;
	char link[32];
	struct stat st;
	int result;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT ? 0 : -1;
	if (depth == 0)
		*removal = (struct removal){ .top = fd, .device = st.st_dev };
	if (st.st_dev != removal->device) {
		errno = EXDEV;
		return -1;
	}
	/* Through the descriptor: the name could have become a link by now. */
	(void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if ((st.st_mode & S_IRWXU) != S_IRWXU && chmod(link, S_IRWXU) < 0)
		return -1;
	if (depth > REMOVE_DEPTH_MAX) {
		auto_free char *fresh = text_random_hex(8);

		if (renameat(dir, name, removal->top, fresh) < 0)
			return -1;
		removal->moved = true;
		return 0;
	}
	do {
		if (depth == 0)
			removal->moved = false;
		result = empty_directory(removal, fd, depth);
	} while (depth == 0 && removal->moved);
	if (result < 0)
		return -1;
	return unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : -1;
}

int file_remove_tree(int dir, const char *name)
{
	struct removal removal = { .top = -1 };

	return remove_entry(&removal, dir, name, 0);
}
