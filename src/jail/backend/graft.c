/*
 * Runs in a child outside the jail's PID namespace. The jail runs meanwhile, so no link is followed
 * in its view, and a tree is complete, with all that it hides and protects, before it can be seen.
 */
#include "jail/backend/graft.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "jail/backend/bind.h"
#include "jail/backend/mountpoint.h"
#include "jail/backend/restore.h"
#include "jail/backend/tree.h"

struct graft {
	const struct graft_site *site;
	const struct plan *tree;
};

static int open_inside(const char *path)
{
	return file_open_nolinks(AT_FDCWD, path, O_PATH, 0);
}

/* The jail's own directories are read-only, but a private copy of its mounts can write in them. */
static int make_place(const struct graft_site *site, const struct plan_mount *top)
{
	auto_free char *parent = path_parent(top->dest);
	const struct plan_mount *holder = plan_mount_at(site->built, parent);
	auto_fd int root = -1;
	auto_fd int made = -1;

	if (!mountpoint_may_create(site->built, holder))
		return 0;
	if (setns(site->mount_namespace, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0)
		return -1;
	root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (!holder || !(holder->flags & MOUNT_WRITABLE)) {
		auto_fd int own = holder ? open_inside(holder->dest) : dup(root);

		if (fchdir(own) < 0 ||
		    mount(NULL, ".", NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV, NULL) < 0)
			return -1;
	}
	if (top->kind != MOUNT_SYMLINK) {
		made = mountpoint_make(root, top->dest + 1,
				       top->kind != MOUNT_BIND || S_ISDIR(top->mode), 0755);
		return made < 0 ? -1 : 0;
	}
	made = parent[1] ? mountpoint_make(root, parent + 1, true, 0755) : dup(root);
	return made < 0 ? -1 : symlinkat(top->source, made, path_base(top->dest));
}

static int add(const void *context, struct err *err)
{
	const struct graft *graft = context;
	const struct plan_mount *top = graft->tree->mounts;
	auto_fd int target = -1;
	auto_fd int copy = -1;

	if (top->kind != MOUNT_SYMLINK) {
		if (unshare(CLONE_NEWNS) < 0 ||
		    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
			return err_errno(err, "cannot make a mount namespace");
		copy = tree_detached(graft->tree, graft->site->policy, err);
		if (copy < 0)
			return -1;
	}
	if (make_place(graft->site, top) < 0)
		return mountpoint_error(graft->site->built, NULL, top->dest, err);
	if (copy < 0)
		return 0;
	if (setns(graft->site->mount_namespace, CLONE_NEWNS) < 0 ||
	    (target = open_inside(top->dest)) < 0 || bind_attach(copy, target) < 0)
		return mountpoint_error(graft->site->built, NULL, top->dest, err);
	return 0;
}

static int detach(const void *context, struct err *err)
{
	const struct graft *graft = context;
	const char *path = graft->tree->mounts->dest;
	auto_free char *parent = path_parent(path);
	auto_fd int dir = -1;

	if (setns(graft->site->mount_namespace, CLONE_NEWNS) < 0 ||
	    (parent[1] && ((dir = open_inside(parent)) < 0 || fchdir(dir) < 0)) ||
	    umount2(path_base(path), MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
		return err_errno(err, "cannot unmount %s", path);
	return 0;
}

int graft_add(const struct graft_site *site, const struct plan *tree, struct err *err)
{
	return restore_as_owner(site->mount_namespace, add, &(struct graft){ site, tree }, err);
}

int graft_remove(const struct graft_site *site, const struct plan *tree, struct err *err)
{
	return restore_as_owner(site->mount_namespace, detach, &(struct graft){ site, tree }, err);
}
