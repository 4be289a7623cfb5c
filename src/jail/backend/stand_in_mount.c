/*
 * Runs before the jail does, or outside it. A jail may have put anything among the copies, but all
 * that is there is the jail's to write anyway, and no link is followed.
 */
#include "jail/backend/stand_in_mount.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "plan/stand_ins.h"

int stand_in_open_copies(const struct plan *plan)
{
	const struct plan_mount *step = plan_mount_at(plan, STAND_INS_INSIDE);
	struct err ignored; /* its own step reports it */

	return step && (step->flags & MOUNT_STAND_IN) ? bind_open_source(step, &ignored) : -1;
}

/*
 * Git renames a lock file over its config, which fails on a mount point; but it first follows a
 * link. A link that is mounted can be neither removed nor renamed.
 */
static int mount_link(const char *name, int target, int parts)
{
	auto_free char *text = path_join(STAND_INS_INSIDE, name);
	auto_fd int link = -1;

	if (symlinkat(text, parts, name) < 0 ||
	    (link = openat(parts, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
		return -1;
	return mount(fd_name(link).text, fd_name(target).text, NULL, MS_BIND, NULL);
}

int stand_in_mount(struct binder *binder, const struct plan_mount *step, int copies, int root,
		   int parts)
{
	auto_free char *name = stand_in_name(step->dest);
	auto_fd int copy = file_open_nolinks(copies, name, O_PATH, 0);
	auto_fd int target = file_open_nolinks(root, step->dest + 1, O_PATH, 0);
	struct stat st;

	if (copy < 0 || target < 0 || fstat(copy, &st) < 0 ||
	    (st.st_mode & S_IFMT) != (step->mode & S_IFMT))
		return -1;
	if (S_ISDIR(st.st_mode))
		return bind_mount(binder, copy, target, root, step->dest + 1, MOUNT_WRITABLE);
	return mount_link(name, target, parts);
}

void stand_in_mount_late(struct restore restore, int mountinfo)
{
	auto_mount_table struct mount_table table = { 0 };
	struct err ignored;

	restore.table = &table;
	for (size_t i = 0; i < restore.built->mount_count; i++) {
		const struct plan_mount *step = &restore.built->mounts[i];

		if ((step->flags & MOUNT_STAND_IN) && plan_shows_host(step) &&
		    ((!table.count && mount_table_read(&table, mountinfo) < 0) ||
		     restore_step(&restore, step, &ignored) < 0))
			return;
	}
}
