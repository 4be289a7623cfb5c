#include "jail/backend/bind.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

/* From linux/mount.h, which older systems lack and newer ones cannot mix with sys/mount.h. */
#define CALL_OPEN_TREE 428
#define CALL_MOVE_MOUNT 429
#define CALL_MOUNT_SETATTR 442
#define TREE_CLONE 1
#define TREE_RECURSIVE 0x8000
#define MOVE_BETWEEN_FDS 0x44
#define ATTRIBUTE_READ_ONLY 1
#define ATTRIBUTE_NOSUID 2
#define ATTRIBUTE_NODEV 4

int bind_open_source(const struct plan_mount *step, struct err *err)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, step->source, O_PATH, 0);
	struct stat st;

	/* Nothing was decided about an entry but its name, and a home is never at rest. */
	if (fd >= 0 && (step->flags & MOUNT_ENTRY))
		return take_fd(&fd);
	if (fd < 0 && errno != ELOOP && errno != ENOTDIR)
		return err_errno(err, "cannot open %s", step->source);
	if (fd < 0 || fstat(fd, &st) < 0 || st.st_dev != step->device || st.st_ino != step->inode) {
		err_set(err, "%s was replaced while the jail started", step->source);
		return err_remedy(err, "check that it is what you expect, and try again");
	}
	return take_fd(&fd);
}

void bind_note_mounts(struct binder *binder, const struct mount_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		strv_push(&binder->host_mounts, table->rows[i].point);
}

int bind_restrict(int fd, unsigned int flags)
{
	unsigned long wanted = MS_REMOUNT | MS_BIND | MS_NOSUID;
	struct statvfs now;

	/* What the host has set is locked, and must be repeated. Access times stay as they are. */
	if (fstatvfs(fd, &now) < 0)
		return -1;
	if (!(flags & MOUNT_WRITABLE) || (now.f_flag & ST_RDONLY))
		wanted |= MS_RDONLY;
	if (!(flags & MOUNT_DEVICES) || (now.f_flag & ST_NODEV))
		wanted |= MS_NODEV;
	if (now.f_flag & ST_NOEXEC)
		wanted |= MS_NOEXEC;
	return mount(NULL, fd_name(fd).text, NULL, wanted, NULL);
}

static int restrict_submounts(const struct binder *binder, int source, int top, unsigned int flags)
{
	auto_free char *origin = fd_path(source);

	if (!origin)
		return -1;
	strv_each(mounted, &binder->host_mounts) {
		if (!path_within(*mounted, origin) || streq(*mounted, origin))
			continue;

		const char *rest = *mounted + strlen(origin);
		auto_fd int fd = file_open_nolinks(top, rest + (*rest == '/'), O_PATH, 0);

		/* One that is covered by another, or behind a closed directory, is out of reach. */
		if (fd < 0 ? errno != ENOENT && errno != EACCES :
			     bind_restrict(fd, flags) < 0 && errno != EINVAL)
			return -1;
	}
	return 0;
}

static int bind_the_old_way(const struct binder *binder, int source, int target, int root,
			    const char *path, unsigned int flags)
{
	auto_fd int top = -1;
	struct stat wanted, found;

	if (mount(fd_name(source).text, fd_name(target).text, NULL, MS_BIND | MS_REC, NULL) < 0)
		return -1;
	/* @target still names what is now covered. */
	top = file_open_nolinks(root, path, O_PATH, 0);
	if (top < 0 || fstat(top, &found) < 0 || fstat(source, &wanted) < 0)
		return -1;
	if (found.st_dev != wanted.st_dev || found.st_ino != wanted.st_ino) {
		errno = ESTALE;
		return -1;
	}
	if (bind_restrict(top, flags) < 0)
		return -1;
	return S_ISDIR(found.st_mode) ? restrict_submounts(binder, source, top, flags) : 0;
}

int bind_clone(int source)
{
	return (int)syscall(CALL_OPEN_TREE, source, "",
			    TREE_CLONE | TREE_RECURSIVE | AT_EMPTY_PATH | O_CLOEXEC);
}

static int clone_restricted(int source, unsigned int flags)
{
	struct {
		uint64_t set, clear, propagation, user_namespace;
	} attributes = { .set = ATTRIBUTE_NOSUID };
	auto_fd int tree = bind_clone(source);

	if (!(flags & MOUNT_WRITABLE))
		attributes.set |= ATTRIBUTE_READ_ONLY;
	if (!(flags & MOUNT_DEVICES))
		attributes.set |= ATTRIBUTE_NODEV;
	if (tree < 0 || syscall(CALL_MOUNT_SETATTR, tree, "", TREE_RECURSIVE | AT_EMPTY_PATH,
				&attributes, sizeof(attributes)) < 0)
		return -1;
	return take_fd(&tree);
}

int bind_mount(struct binder *binder, int source, int target, int root, const char *path,
	       unsigned int flags)
{
	if (!binder->old_kernel) {
		auto_fd int tree = clone_restricted(source, flags);
		auto_mount_table struct mount_table table = { 0 };

		if (tree >= 0 && bind_attach(tree, target) == 0)
			return 0;
		if ((errno != ENOSYS && errno != EPERM) || mount_table_read_own(&table) < 0)
			return -1;
		bind_note_mounts(binder, &table);
		binder->old_kernel = true;
	}
	return bind_the_old_way(binder, source, target, root, path, flags);
}

int bind_copy(int source, const char *path, unsigned int flags)
{
	struct binder binder = { 0 };
	int result = bind_mount(&binder, source, source, AT_FDCWD, path, flags);
	auto_fd int top = result < 0 ? -1 : file_open_nolinks(AT_FDCWD, path, O_PATH, 0);
	struct stat wanted, found;

	strv_free(&binder.host_mounts);
	if (top < 0 || fstat(top, &found) < 0 || fstat(source, &wanted) < 0)
		return -1;
	errno = ESTALE;
	return found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino ? bind_clone(top) :
										-1;
}

int bind_attach(int copy, int target)
{
	return (int)syscall(CALL_MOVE_MOUNT, copy, "", target, "", MOVE_BETWEEN_FDS);
}
