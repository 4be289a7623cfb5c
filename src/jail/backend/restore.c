/*
 * Runs in a child outside the jail's PID namespace, which the jail can neither see nor signal. The
 * jail runs meanwhile, and may change any path that it can write: no link is followed, and the
 * caller believes only the mount table about the result.
 */
#include "jail/backend/restore.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jail/backend/additive.h"
#include "jail/backend/bind.h"
#include "jail/backend/mountpoint.h"
#include "jail/backend/tree.h"

#define RESTORE_TIMEOUT_MS 10000

/* Where the jail's own view has the source of the bind @step, or NULL. */
static const char *source_inside(const struct plan *built, const struct plan_mount *step,
				 struct buf *path)
{
	const struct plan_mount *holder = step_holder(built, step);
	const struct plan_mount *programs = plan_mount_at(built, INSIDE_LIBEXEC);

	if (plan_shows_host(step) && plan_shows_host(holder) &&
	    !(step->flags & ~holder->flags & (MOUNT_WRITABLE | MOUNT_DEVICES)))
		return step->dest;
	if (!programs || !programs->source || !path_within(step->source, programs->source))
		return NULL;
	buf_addf(path, "%s%s", programs->dest, step->source + strlen(programs->source));
	return path->data;
}

/* Only a namespace of one's own allows a copy of the host's tree. */
static int copy_from_host(const struct plan_mount *step, struct err *err)
{
	auto_fd int source = -1;
	int copy;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return err_errno(err, "cannot make a mount namespace");
	source = bind_open_source(step, err);
	if (source < 0)
		return err_set(err, "%s is no longer what the jail started with", step->source);
	copy = bind_copy(source, step->source, step->flags);
	return copy < 0 ? err_errno(err, "cannot copy the mount of %s", step->source) : copy;
}

/*
 * Returns the jail's root. Paths keep starting from the host's, since the jail's /proc has no entry
 * for this process, and mount(2) takes a descriptor only by that way.
 */
static int enter_mounts(int mount_namespace)
{
	auto_fd int host = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_fd int root = -1;

	if (host < 0 || setns(mount_namespace, CLONE_NEWNS) < 0)
		return -1;
	root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root < 0 || fchdir(host) < 0 || chroot(".") < 0 ? -1 : take_fd(&root);
}

/*
 * Fails with ENOENT if the host has nothing at @step's path. The jail can rename the directories of
 * its own above a tree, so the look-up starts from the tree, once that is known to be the real one.
 */
static int find_mount_point(const struct plan *built, const struct plan_mount *step, int root,
			    struct err *err)
{
	const struct plan_mount *tree = step;
	auto_fd int top = -1;
	auto_fd int point = -1;
	struct stat st;

	while (plan_shows_host(step_holder(built, tree)))
		tree = step_holder(built, tree);
	if (tree == step)
		return 0;
	top = file_open_nolinks(root, tree->dest + 1, O_PATH, 0);
	if (top < 0 || fstat(top, &st) < 0 || st.st_dev != tree->device || st.st_ino != tree->inode)
		return err_set(err, "%s is no longer at its place in the jail", tree->dest);
	point = file_open_nolinks(top, step->dest + strlen(tree->dest) + 1, O_PATH, 0);
	if (point < 0 && (errno == ELOOP || errno == ENOTDIR))
		return err_set(err, "a link or another file has taken its place");
	return point < 0 ? err_errno(err, "cannot look it up") : 0;
}

static int attach_copy(const struct plan *built, const struct plan_mount *step, int root, int copy)
{
	auto_fd int target =
		mountpoint_may_create(built, step_holder(built, step)) ?
			mountpoint_make(root, step->dest + 1, S_ISDIR(step->mode), 0755) :
			file_open_nolinks(root, step->dest + 1, O_PATH, 0);

	return target < 0 ? -1 : bind_attach(copy, target);
}

struct lost_step {
	const struct restore *restore;
	const struct plan_mount *step;
};

static int mount_again(const void *context, struct err *err)
{
	const struct restore *restore = ((const struct lost_step *)context)->restore;
	const struct plan_mount *step = ((const struct lost_step *)context)->step;
	auto_buf struct buf path = { 0 };
	bool is_bind = step->kind == MOUNT_BIND;
	const char *inside = is_bind ? source_inside(restore->built, step, &path) : NULL;
	auto_fd int source = -1;
	auto_fd int root = -1;

	if (is_bind && !inside && (source = copy_from_host(step, err)) < 0)
		return -1;
	root = enter_mounts(restore->mount_namespace);
	if (root < 0)
		return err_errno(err, "cannot enter the jail's mounts");
	if (find_mount_point(restore->built, step, root, err) < 0)
		return -1;
	if (inside)
		source = file_open_nolinks(root, inside + 1, O_PATH, 0);
	if ((is_bind && !inside ? attach_copy(restore->built, step, root, source) :
				  tree_repeat(restore->built, restore->policy, step, root, source,
					      restore->table)) == 0)
		return 0;
	return err_set(err, "cannot mount it: %s", strerror(errno));
}

int restore_as_owner(int mount_namespace, int (*work)(const void *context, struct err *err),
		     const void *context, struct err *err)
{
	auto_fd int channel = -1;
	pid_t pid = spawn_fork(&channel);
	int result;

	if (pid == 0) {
		int user_namespace = ioctl(mount_namespace, NS_GET_USERNS);

		umask(0);
		result = user_namespace < 0 || setns(user_namespace, CLONE_NEWUSER) < 0 ?
				 err_set(err, "this backend cannot mount in a running jail") :
				 work(context, err);
		(void)spawn_report(channel, result, err);
		_exit(0);
	}
	if (pid < 0)
		return err_errno(err, "cannot start a process");
	if (fd_wait(channel, POLLIN, RESTORE_TIMEOUT_MS) <= 0) {
		kill(pid, SIGKILL);
		errno = ETIMEDOUT;
		return err_errno(err, "its filesystem does not answer");
	}
	result = spawn_await_report(channel, err);
	(void)spawn_wait(pid);
	return result;
}

int restore_step(const struct restore *restore, const struct plan_mount *step, struct err *err)
{
	return restore_as_owner(restore->mount_namespace, mount_again,
				&(struct lost_step){ restore, step }, err);
}
