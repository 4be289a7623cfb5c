#include "jail/backend/stage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

/* Not $TMPDIR: that may be shared between nodes, or in a tree that a jail can write. */
#define STAGE_PARENT "/tmp"
#define STAGE_PREFIX "sjail-stage-"
#define ATTEMPTS_MAX 8

/* Locks the directory @name, if it is the user's, unused and not yet removed. */
static int claim(int dir, const char *name)
{
	auto_fd int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || st.st_uid != geteuid() ||
	    flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0 || !st.st_nlink)
		return -1;
	return take_fd(&fd);
}

static void sweep(const char *parent, const char *prefix)
{
	DIR *stream = opendir(parent);
	const struct dirent *entry;

	while (stream && (entry = readdir(stream))) {
		auto_fd int fd = -1;

		if (starts_with(entry->d_name, prefix))
			fd = claim(dirfd(stream), entry->d_name);
		if (fd >= 0)
			(void)file_remove_tree(dirfd(stream), entry->d_name);
	}
	if (stream)
		closedir(stream);
}

int stage_make_in(struct stage *stage, const char *parent, const char *prefix, struct err *err)
{
	sweep(parent, prefix);
	/* Another jail's sweep can take a directory before it is locked. */
	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		auto_free char *path = xasprintf("%s/%sXXXXXX", parent, prefix);

		if (!mkdtemp(path))
			break;
		stage->fd = claim(AT_FDCWD, path);
		stage->path = stage->fd < 0 ? NULL : fd_path(stage->fd);
		if (stage->path)
			return 0;
		fd_release(&stage->fd);
	}
	return err_errno(err, "cannot make a directory in %s", parent);
}

int stage_make(struct stage *stage, struct err *err)
{
	return stage_make_in(stage, STAGE_PARENT, STAGE_PREFIX, err);
}

char *stage_write(const struct stage *stage, const char *name, const struct buf *data, mode_t mode,
		  struct err *err)
{
	auto_fd int fd = file_open_nolinks(stage->fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd >= 0 && fd_write_all(fd, data->data, data->len) == 0 && fchmod(fd, mode & 0777) == 0)
		return path_join(stage->path, name);
	err_errno(err, "cannot write %s/%s", stage->path, name);
	return NULL;
}

void stage_remove(struct stage *stage)
{
	if (!stage->path)
		return;
	(void)file_remove_tree(AT_FDCWD, stage->path);
	str_replace(&stage->path, NULL);
	fd_release(&stage->fd);
}
