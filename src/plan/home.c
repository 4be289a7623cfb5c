/* The home inside. A private one is hostile: whatever an earlier jail left there is never followed.
 */
#include "plan/home.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/copies.h"
#include "plan/draft.h"
#include "plan/stand_ins.h"
#include "plan/user_packages.h"

int draft_home(struct draft *draft, struct err *err)
{
	const struct policy *policy = draft->policy;
	struct plan_mount *mount;
	struct stat st = { .st_mode = S_IFDIR | 0700 };

	draft_keep_spelling(draft, policy->home, policy->real_home);
	if (policy->fs.home == HOME_READ) {
		if (resolve_exact(policy->real_home, &st) == 0)
			draft_bind(draft, policy->real_home, &st, policy->real_home,
				   "filesystem.home")
				->layer = LAYER_USER;
		else if (errno != ENOENT || !draft->job) /* a node may have no homes */
			return err_errno(err, "cannot map your home, %s", policy->real_home);
		return 0;
	}
	if (policy->fs.home == HOME_TMPFS) {
		mount = draft_put(draft, MOUNT_TMPFS, policy->real_home, "a temporary home");
		mount->mode = 0700;
	} else {
		/* plan_prepare() makes it, and fills in its identity. */
		draft->plan->home_source = path_join(policy->project_state, "home");
		mount = draft_bind(draft, draft->plan->home_source, &st, policy->real_home,
				   "the project's private home");
	}
	mount->flags = MOUNT_WRITABLE;
	return 0;
}

/* Clears @name of something of the wrong kind. Only a link is lost; anything else is renamed. */
static int move_aside(int dir, const char *name, const struct stat *st)
{
	auto_free char *suffix = text_random_hex(4);
	auto_free char *aside = xasprintf("%.200s.displaced-%s", name, suffix);
	int result =
		S_ISLNK(st->st_mode) ? unlinkat(dir, name, 0) : renameat(dir, name, dir, aside);

	return result == 0 || errno == ENOENT ? 0 : -1;
}

/* Returns 1 if @name is of @type (S_IFDIR and so on), and 0 once nothing is there. */
static int expect(int dir, const char *name, mode_t type, struct stat *st)
{
	if (fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -1;
	return (st->st_mode & S_IFMT) == type ? 1 : move_aside(dir, name, st);
}

/* Gives the owner back a directory that a jail has closed. */
static int reopen(int fd, const struct stat *st)
{
	auto_free char *link = NULL;

	if ((st->st_mode & S_IRWXU) == S_IRWXU)
		return 0;
	link = xasprintf("/proc/self/fd/%d", fd);
	return chmod(link, (st->st_mode & 07777) | S_IRWXU);
}

/* Leaves at @name a directory that can be entered, or nothing. */
static int clear_way(int dir, const char *name)
{
	auto_fd int fd = -1;
	struct stat st;
	int there = expect(dir, name, S_IFDIR, &st);

	if (there <= 0 || (st.st_mode & S_IRWXU) == S_IRWXU)
		return there;
	fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -1 : reopen(fd, &st);
}

int home_enter(int home, const char *relative)
{
	return file_make_dirs_nolinks(home, relative, 0700, clear_way);
}

/* Makes and opens the parent of @relative in @home. */
static int enter_parent(int home, const char *relative)
{
	auto_free char *parent = path_parent(relative);

	return home_enter(home, parent);
}

int home_make_room(const struct plan *plan, const char *relative, bool *there)
{
	auto_fd int home = file_open_nolinks(AT_FDCWD, plan->home_source, O_PATH | O_DIRECTORY, 0);
	auto_fd int dir = home < 0 ? -1 : enter_parent(home, relative);
	struct stat st;
	int found = dir < 0 ? -1 : expect(dir, path_base(relative), S_IFREG, &st);

	*there = found > 0;
	return found < 0 ? -1 : take_fd(&dir);
}

static int make_link(int dir, const char *name, const char *text)
{
	char old[PATH_MAX];
	struct stat st;
	int there = expect(dir, name, S_IFLNK, &st);
	ssize_t length = there > 0 ? readlinkat(dir, name, old, sizeof(old)) : -1;

	if (length == (ssize_t)strlen(text) && memcmp(old, text, strlen(text)) == 0)
		return 0;
	if (there < 0 || (there && move_aside(dir, name, &st) < 0))
		return -1;
	return symlinkat(text, dir, name) == 0 || errno == EEXIST ? 0 : -1;
}

static int make_mount_point(int home, const char *relative, const struct plan_mount *mount)
{
	auto_fd int dir = enter_parent(home, relative);
	const char *name = path_base(relative);
	struct stat st;
	int there;

	if (dir < 0)
		return -1;
	if (mount->kind == MOUNT_SYMLINK)
		return make_link(dir, name, mount->source);
	if (mount->kind == MOUNT_BIND && S_ISDIR(mount->mode)) {
		auto_fd int point = home_enter(dir, name);

		return point < 0 ? -1 : 0;
	}
	there = expect(dir, name, mount->kind == MOUNT_TMPFS ? S_IFDIR : S_IFREG, &st);
	return there < 0 ? -1 : 0;
}

static int compare_times(const struct stat *a, const struct stat *b)
{
	if (a->st_mtim.tv_sec != b->st_mtim.tv_sec)
		return a->st_mtim.tv_sec > b->st_mtim.tv_sec ? 1 : -1;
	return (a->st_mtim.tv_nsec > b->st_mtim.tv_nsec) -
	       (a->st_mtim.tv_nsec < b->st_mtim.tv_nsec);
}

/* Takes back the copy of a file that is hidden now, unless it has been edited inside. */
static void remove_copy(int home, const struct rule *rule, const char *relative)
{
	auto_free char *parent = path_parent(relative);
	auto_fd int dir = file_open_nolinks(home, parent, O_PATH | O_DIRECTORY, 0);
	struct stat source, st;

	if (dir >= 0 && resolve_exact(rule->real, &source) == 0 &&
	    fstatat(dir, path_base(relative), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    compare_times(&st, &source) <= 0)
		(void)unlinkat(dir, path_base(relative), 0);
}

/* A copy gets its source's time, so an edit inside lasts until the real file is edited. */
static int make_copy(int home, const struct policy *policy, const struct rule *rule,
		     const char *relative)
{
	const char *name = path_base(relative);
	auto_buf struct buf data = { 0 };
	auto_fd int dir = -1;
	struct stat source, st;
	int there;

	if (resolve_exact(rule->real, &source) < 0)
		return errno == ENOENT || rule->layer == LAYER_AUTO ? 0 : -1;
	dir = enter_parent(home, relative);
	there = dir < 0 ? -1 : expect(dir, name, S_IFREG, &st);
	if (there < 0)
		return -1;
	if (there && compare_times(&st, &source) >= 0 && !copy_lacks_filters(policy, rule, dir))
		return 0;
	if (copy_read(policy, rule, &data) < 0)
		return rule->layer == LAYER_AUTO ? 0 : -1;
	if (file_replace(dir, name, buf_str(&data), data.len, 0600 | (source.st_mode & 0100)) < 0)
		return -1;
	return utimensat(dir, name, (struct timespec[]){ source.st_atim, source.st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

static bool is_behind_link(const struct plan *plan, const char *dest)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan->mounts[i].kind == MOUNT_SYMLINK &&
		    path_within(dest, plan->mounts[i].dest))
			return true;
	return false;
}

static int make_copies(int home, const struct plan *plan, const struct policy *policy,
		       struct err *err)
{
	rules_each(rule, &policy->fs.copy) {
		const char *name = copy_name(policy, rule);
		auto_free char *dest = name ? path_join(policy->real_home, name) : NULL;

		if (!name && copy_place(policy, rule))
			remove_copy(home, rule, copy_place(policy, rule));
		if (!dest || !plan_is_private_home(plan, plan_mount_at(plan, dest)) ||
		    is_behind_link(plan, dest) || make_copy(home, policy, rule, name) == 0)
			continue;
		err_errno(err, "cannot copy %s into the private home", rule->value);
		return err_remedy(
			err, "filesystem.copy takes files of up to %u MiB; check your quota too",
			COPY_BYTES_MAX >> 20);
	}
	return 0;
}

static int make_mount_points(int home, const struct plan *plan, const struct policy *policy,
			     struct err *err)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];
		auto_free char *parent = path_parent(mount->dest);

		if (!path_within(parent, policy->real_home) ||
		    !plan_is_private_home(plan, plan_mount_at(plan, parent)) ||
		    make_mount_point(home, mount->dest + strlen(policy->real_home) + 1, mount) == 0)
			continue;
		err_errno(err, "cannot make room for %s in the private home", mount->dest);
		return err_remedy(err,
				  "check your quota, or start afresh with sjail --remove-home");
	}
	return 0;
}

static int prepare_home(struct plan *plan, struct plan_mount *mount, const struct policy *policy,
			struct err *err)
{
	auto_free char *made = policy_state_subdir(policy, "home", err);
	auto_fd int home = -1;
	struct stat st;

	if (!made)
		return -1;
	home = file_open_nolinks(AT_FDCWD, mount->source, O_PATH | O_DIRECTORY, 0);
	if (home < 0 || fstat(home, &st) < 0 || reopen(home, &st) < 0)
		return err_errno(err, "cannot open the private home %s", mount->source);
	mount->device = st.st_dev;
	mount->inode = st.st_ino;
	if (make_copies(home, plan, policy, err) < 0 ||
	    user_packages_link(plan, policy, home, err) < 0)
		return -1;
	return make_mount_points(home, plan, policy, err);
}

int plan_prepare(struct plan *plan, const struct policy *policy, struct err *err)
{
	if (stand_ins_prepare(plan, policy, err) < 0)
		return -1;
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan_is_private_home(plan, &plan->mounts[i]))
			return prepare_home(plan, &plan->mounts[i], policy, err);
	return 0;
}
