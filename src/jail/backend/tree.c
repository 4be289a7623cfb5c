/*
 * The new root is a tmpfs mounted on top of the old one. Absolute paths still start beneath it, so
 * sources are found in the host's tree, while destinations are opened from the new root's
 * descriptor. No directory of the host is needed to stage it.
 */
#include "jail/backend/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "jail/backend/additive.h"
#include "jail/backend/backend.h"
#include "jail/backend/bind.h"
#include "jail/backend/mountpoint.h"
#include "jail/backend/stand_in_mount.h"
#include "plan/stand_ins.h"

struct tree {
	const struct plan *plan;
	const struct policy *policy;
	size_t done; /* steps */
	int root, parts, copies;
	unsigned int part_count;
	struct binder binder;
	int *to_seal; /* the tmpfs mounts that end up read-only */
	size_t seal_count;
};

static const struct plan_mount *enclosing_step(const struct tree *tree, const char *dest)
{
	return mountpoint_enclosing(tree->plan, tree->done, dest);
}

static int open_existing(const struct tree *tree, const char *dest)
{
	return file_open_nolinks(tree->root, dest[1] ? dest + 1 : ".", O_PATH, 0);
}

/* Opens the mount point @dest, which is made if it is missing and not in a tree of the host's. */
static int open_mountpoint(const struct tree *tree, const char *dest, bool directory, mode_t mode)
{
	if (!dest[1] || !mountpoint_may_create(tree->plan, enclosing_step(tree, dest)))
		return open_existing(tree, dest);
	return mountpoint_make(tree->root, dest + 1, directory, mode);
}

static int open_parent(const struct tree *tree, const char *dest)
{
	auto_free char *parent = path_parent(dest);

	return open_mountpoint(tree, parent, true, 0755);
}

static int bind_on(struct tree *tree, int source, int target, const char *dest, unsigned int flags)
{
	if (source < 0 || target < 0)
		return -1;
	return bind_mount(&tree->binder, source, target, tree->root, dest + 1, flags);
}

static int mount_new(const struct tree *tree, const char *type, const char *dest,
		     unsigned long flags, const char *options)
{
	auto_fd int target = open_mountpoint(tree, dest, true, 0755);

	return target < 0 ? -1 :
			    mount(type, fd_name(target).text, type, MS_NOSUID | flags, options);
}

static int add_tmpfs(struct tree *tree, const char *dest, mode_t mode, bool writable)
{
	auto_buf struct buf options = { 0 };
	int fd;

	buf_addf(&options, "mode=%o", mode & 07777);
	if (writable && tree->policy->limits.memory_mb > 0)
		buf_addf(&options, ",size=%lldm", (long long)tree->policy->limits.memory_mb);
	if (mount_new(tree, "tmpfs", dest, MS_NODEV, options.data) < 0)
		return -1;
	if (writable)
		return 0;
	fd = open_existing(tree, dest);
	if (fd >= 0)
		*ARRAY_PUSH(tree->to_seal, tree->seal_count) = fd;
	return fd < 0 ? -1 : 0;
}

static int write_new_file(int dir, const char *name, const struct buf *data, mode_t mode)
{
	auto_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);

	return fd < 0 ? -1 : fd_write_all(fd, data->data, data->len);
}

static int mount_over_file(struct tree *tree, const char *dest, const struct buf *data, mode_t mode)
{
	auto_free char *name = xasprintf("%u", tree->part_count++);
	auto_fd int target = open_mountpoint(tree, dest, false, 0600);
	auto_fd int source = -1;

	if (target < 0 || write_new_file(tree->parts, name, data, mode) < 0)
		return -1;
	source = openat(tree->parts, name, O_PATH | O_CLOEXEC);
	return bind_on(tree, source, target, dest, 0);
}

static int add_file(struct tree *tree, const struct plan_mount *step)
{
	const struct plan_mount *enclosing = enclosing_step(tree, step->dest);

	if (!enclosing || enclosing->kind != MOUNT_BIND) {
		auto_fd int parent = open_parent(tree, step->dest);

		if (parent < 0)
			return -1;
		if (write_new_file(parent, path_base(step->dest), &step->data, step->mode) == 0)
			return 0;
		if (errno != EEXIST)
			return -1;
	}
	return mount_over_file(tree, step->dest, &step->data, step->mode);
}

static int add_link(const struct tree *tree, const char *dest, const char *text)
{
	auto_fd int parent = open_parent(tree, dest);
	const char *name = path_base(dest);
	struct stat st;

	if (parent < 0)
		return -1;
	/* A link that is there already is the host's own, or leads nowhere but into the jail. */
	if (!mountpoint_may_create(tree->plan, enclosing_step(tree, dest)))
		return fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW);
	return symlinkat(text, parent, name) < 0 && errno != EEXIST ? -1 : 0;
}

static int hide(struct tree *tree, const char *dest)
{
	auto_fd int target = open_existing(tree, dest);
	struct stat st;

	if (target < 0 || fstat(target, &st) < 0)
		return -1;
	if (S_ISDIR(st.st_mode))
		return add_tmpfs(tree, dest, 0755, false);
	return mount_over_file(tree, dest, &(struct buf){ 0 }, 0444);
}

static int add_proc(struct tree *tree, const char *dest)
{
	auto_free char *keys = path_join(dest, "keys");

	if (mount_new(tree, "proc", dest, MS_NODEV | MS_NOEXEC, NULL) < 0)
		return -1;
	/* The kernel gives an inner sandbox a /proc only if nothing covers a part of this one. */
	if (tree->policy->seccomp.profile == SECCOMP_NESTED)
		return 0;
	return hide(tree, keys) < 0 && errno != ENOENT ? -1 : 0;
}

static int add_dev(struct tree *tree, const char *dest)
{
	static const char *const nodes[] = { "full", "null", "random", "tty", "urandom", "zero" };
	static const char *const links[][2] = {
		{ "fd", "/proc/self/fd" },	 { "stdin", "/proc/self/fd/0" },
		{ "stdout", "/proc/self/fd/1" }, { "stderr", "/proc/self/fd/2" },
		{ "ptmx", "pts/ptmx" },
	};
	auto_free char *pts = path_join(dest, "pts");
	int dev;

	if (add_tmpfs(tree, dest, 0755, false) < 0)
		return -1;
	dev = tree->to_seal[tree->seal_count - 1];
	for (size_t i = 0; i < ARRAY_LEN(nodes); i++) {
		auto_free char *host = path_join("/dev", nodes[i]);
		auto_free char *path = path_join(dest, nodes[i]);
		auto_fd int source = open(host, O_PATH | O_CLOEXEC);
		auto_fd int target = openat(dev, nodes[i], O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

		if (bind_on(tree, source, target, path, MOUNT_DEVICES) < 0)
			return -1;
	}
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		if (symlinkat(links[i][1], dev, links[i][0]) < 0)
			return -1;
	return mount_new(tree, "devpts", pts, MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620");
}

/* There are many, and each goes into a directory that was made for it a moment ago. */
static int make_entry(const struct tree *tree, const struct plan_mount *step)
{
	const char *path = step->dest + 1;

	if (S_ISDIR(step->mode) ? mkdirat(tree->root, path, 0755) :
				  mknodat(tree->root, path, S_IFREG | 0644, 0))
		return -1;
	return open_existing(tree, step->dest);
}

static int add_bind(struct tree *tree, const struct plan_mount *step, int source)
{
	auto_fd int target = -1;

	if ((step->flags & MOUNT_STAND_IN) && plan_shows_host(step) &&
	    stand_in_mount(&tree->binder, step, tree->copies, tree->root, tree->parts) == 0)
		return 0;
	target = step->flags & MOUNT_ENTRY ?
			 make_entry(tree, step) :
			 open_mountpoint(tree, step->dest, S_ISDIR(step->mode), 0755);
	return bind_on(tree, source, target, step->dest, step->flags);
}

static int add_dir(const struct tree *tree, const struct plan_mount *step)
{
	auto_fd int fd =
		open_mountpoint(tree, step->dest, true, step->mode ? step->mode & 07777 : 0755);

	return fd < 0 ? -1 : 0;
}

/* Returns -1 with errno set. */
static int apply(struct tree *tree, const struct plan_mount *step, int source)
{
	switch (step->kind) {
	case MOUNT_BIND:
		return add_bind(tree, step, source);
	case MOUNT_TMPFS:
		return add_tmpfs(tree, step->dest, step->mode ? step->mode : 0755,
				 step->flags & MOUNT_WRITABLE);
	case MOUNT_DIR:
		return add_dir(tree, step);
	case MOUNT_SYMLINK:
		return add_link(tree, step->dest, step->source);
	case MOUNT_FILE:
		return add_file(tree, step);
	case MOUNT_HIDE:
		return hide(tree, step->dest);
	case MOUNT_PROC:
		return add_proc(tree, step->dest);
	case MOUNT_DEV:
		return add_dev(tree, step->dest);
	}
	errno = EINVAL;
	return -1;
}

static int take_step(struct tree *tree, const struct plan_mount *step, struct err *err)
{
	bool optional = step->flags & MOUNT_OPTIONAL;
	auto_fd int source = -1;

	if (!step->dest[1])
		return err_set(err, "nothing can be mounted on the jail's root");
	if (step->kind == MOUNT_BIND) {
		source = bind_open_source(step, err);
		if (source < 0)
			return optional && err->errnum == ENOENT ? 0 : -1;
	}
	if (apply(tree, step, source) == 0 || (optional && errno == ENOENT))
		return 0;
	if (step->kind == MOUNT_PROC && errno == EPERM) {
		err_errno(err, "cannot mount the jail's /proc");
		err_remedy(err, "parts of /proc are covered here, as in a container: run sjail "
				"outside it, or have /proc unmasked");
		return BACKEND_UNAVAILABLE;
	}
	return mountpoint_error(tree->plan, enclosing_step(tree, step->dest), step->dest, err);
}

static int make_root(struct tree *tree)
{
	if (mount("tmpfs", "/", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
		return -1;
	/* Unlike "/", this crosses into what is mounted on the root. */
	tree->root = open("/..", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (tree->root < 0)
		return -1;
	*ARRAY_PUSH(tree->to_seal, tree->seal_count) = tree->root;
	tree->parts = open_mountpoint(tree, PARTS_DIR, true, 0700);
	return tree->parts < 0 ? -1 : 0;
}

/*
 * pivot_root(2) fails where the root is the initial ramfs, as on many diskless nodes. The new root
 * covers the old one there, so ".." and setns(2) both lead back to the new.
 */
static int switch_root(const struct tree *tree)
{
	if (fchdir(tree->root) < 0)
		return -1;
	if (syscall(SYS_pivot_root, ".", ".") == 0)
		return umount2(".", MNT_DETACH);
	return errno == EINVAL ? chroot(".") : -1;
}

static int seal(const struct tree *tree)
{
	for (size_t i = 0; i < tree->seal_count; i++)
		if (bind_restrict(tree->to_seal[i], 0) < 0)
			return -1;
	return 0;
}

static void tree_free(struct tree *tree)
{
	fd_release(&tree->parts);
	fd_release(&tree->copies);
	while (tree->seal_count)
		fd_release(&tree->to_seal[--tree->seal_count]);
	free(tree->to_seal);
	strv_free(&tree->binder.host_mounts);
}

static int build(struct tree *tree, const struct jail *jail, struct err *err)
{
	auto_fd int sockets = -1;

	if (make_root(tree) < 0) {
		err_errno(err, "cannot mount the jail's root");
		return BACKEND_UNAVAILABLE;
	}
	for (; tree->done < tree->plan->mount_count; tree->done++) {
		int result = take_step(tree, &tree->plan->mounts[tree->done], err);

		if (result < 0)
			return result;
	}
	sockets = open_parent(tree, INSIDE_CHAPERON);
	if (sockets < 0)
		return err_errno(err, "cannot open %s", INSIDE_DIR);
	if (jail_listen(jail, sockets, err) < 0)
		return -1;
	if (seal(tree) < 0)
		return err_errno(err, "cannot make the jail's own directories read-only");
	if (switch_root(tree) < 0) {
		err_errno(err, "cannot move into the jail's root");
		return BACKEND_UNAVAILABLE;
	}
	return 0;
}

int tree_build(const struct plan *plan, const struct policy *policy, const struct jail *jail,
	       struct err *err)
{
	struct tree tree = { .plan = plan, .policy = policy, .root = -1, .parts = -1 };
	mode_t saved = umask(0);
	int result;

	tree.copies = stand_in_open_copies(plan);
	result = build(&tree, jail, err);
	umask(saved);
	tree_free(&tree);
	return result;
}

int tree_detached(const struct plan *plan, const struct policy *policy, struct err *err)
{
	__attribute__((cleanup(tree_free))) struct tree tree = {
		.plan = plan, .policy = policy, .root = -1, .parts = -1, .copies = -1
	};
	auto_fd int top = -1;
	int copy;

	if (make_root(&tree) < 0)
		return err_errno(err, "cannot mount a tmpfs");
	for (; tree.done < plan->mount_count; tree.done++)
		if (take_step(&tree, &plan->mounts[tree.done], err) < 0)
			return -1;
	top = seal(&tree) < 0 ? -1 : open_existing(&tree, plan->mounts->dest);
	copy = top < 0 ? -1 : bind_clone(top);
	if (copy < 0 && errno == ENOSYS)
		return err_set(err,
			       "a kernel before Linux 5.2 cannot add a path to a running jail");
	return copy < 0 ? err_errno(err, "cannot copy the mount of %s", plan->mounts->dest) : copy;
}

int tree_repeat(const struct plan *plan, const struct policy *policy, const struct plan_mount *step,
		int root, int source, const struct mount_table *table)
{
	__attribute__((cleanup(tree_free))) struct tree tree = { .plan = plan,
								 .policy = policy,
								 .done = (size_t)(step -
										  plan->mounts),
								 .root = root,
								 .parts = -1 };
	int result, saved;

	bind_note_mounts(&tree.binder, table);
	tree.copies = open_existing(&tree, STAND_INS_INSIDE);
	/* The first parts are read-only by now. A jail that writes these changes only its own view.
	 */
	if (step->kind == MOUNT_FILE || step->kind == MOUNT_HIDE ||
	    (step->flags & MOUNT_STAND_IN)) {
		if (add_tmpfs(&tree, PARTS_DIR, 0700, true) < 0)
			return -1;
		tree.parts = open_existing(&tree, PARTS_DIR);
	}
	result = apply(&tree, step, source) < 0 ? -1 : seal(&tree);
	saved = errno;
	if (tree.parts >= 0)
		(void)umount2(fd_name(tree.parts).text, MNT_DETACH);
	errno = saved;
	return result;
}
