/*
 * Runs outside. The private home is hostile: no link in it is followed, and only a link of sjail's
 * or an empty mount point is removed. Of the real directories it reads names, to a fixed depth.
 */
#include "plan/user_packages.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/home.h"

#define MOVED ".outside-"
#define PYTHON_PACKAGES ".local/lib*/python[0-9]*/site-packages"
#define PYTHON_FILE "sjail-outside.pth"

/* clang-format off */
/* The directories of a home that many packages install into. */
static const char *const common_dirs[] = {
	".local/bin", ".local/lib", ".local/lib64", ".local/libexec", ".local/include",
	".local/lib*/pkgconfig", ".local/lib*/cmake", ".local/lib*/python[0-9]*", PYTHON_PACKAGES,
	".local/share/man", ".local/share/man/man*", "R/*-library", "R/*-library/[0-9]*",
};
/* clang-format on */

struct mirror {
	const struct policy *policy;
	struct plan *steps; /* for a temporary home, which is made of steps; else NULL */
	int home;
};

static const char *in_home(const struct policy *policy, const char *path)
{
	size_t length = strlen(policy->real_home);

	return path_within(path, policy->real_home) && path[length] ? path + length + 1 : "";
}

static bool is_common(const struct policy *policy, const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(common_dirs); i++)
		if (fnmatch(common_dirs[i], in_home(policy, path), FNM_PATHNAME) == 0)
			return true;
	return false;
}

/* The outermost common directory gets the new name, so a link serves each jail of the project. */
static char *moved_path(const struct policy *policy, const char *path)
{
	auto_free char *parent = path_parent(path);
	auto_free char *moved = is_common(policy, parent) ? moved_path(policy, parent) : NULL;

	return xasprintf("%s/%s%s", moved ?: parent, moved ? "" : MOVED, path_base(path));
}

bool user_packages_moved(const struct plan_mount *mount)
{
	const char *mark =
		mount && mount->kind == MOUNT_BIND ? strstr(mount->dest, "/" MOVED) : NULL;
	auto_free char *original = NULL;

	if (!mark)
		return false;
	original = xasprintf("%.*s/%s", (int)(mark - mount->dest), mount->dest,
			     mark + strlen("/" MOVED));
	return streq(original, mount->source);
}

const struct plan_mount *user_packages_mount(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (user_packages_moved(&plan->mounts[i]) &&
		    path_within(path, plan->mounts[i].source))
			return &plan->mounts[i];
	return NULL;
}

bool user_packages_made(int dir, const char *name)
{
	char text[PATH_MAX] = "";

	return starts_with(name, MOVED) || streq(name, PYTHON_FILE) ||
	       (readlinkat(dir, name, text, sizeof(text) - 1) > 0 && strstr(text, "../" MOVED));
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool has_name(const struct strv *sorted, const char *name)
{
	return sorted->n && bsearch(&name, sorted->v, sorted->n, sizeof(name), by_name);
}

/* Lists @path, or without one @at, sorted. Links go to @links, if that is given. */
static int list_names(int at, const char *path, struct strv *names, struct strv *links)
{
	int fd = path ? file_open_nolinks(at, path, O_RDONLY | O_DIRECTORY, 0) :
			openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!stream) {
		fd_release(&fd);
		return -1;
	}
	while ((entry = readdir(stream)))
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strv_push(links && entry->d_type == DT_LNK ? links : names, entry->d_name);
	closedir(stream);
	if (names->n)
		qsort(names->v, names->n, sizeof(*names->v), by_name);
	if (links && links->n)
		qsort(links->v, links->n, sizeof(*links->v), by_name);
	return 0;
}

/* Given links, pip would try to uninstall through them. So Python gets a second directory. */
static int add_python_file(const struct mirror *mirror, int dir, const char *path, const char *way)
{
	auto_free char *dest = path_join(path, PYTHON_FILE);
	auto_buf struct buf text = { 0 };
	struct plan_mount *step;
	struct stat st;

	buf_addf(&text,
		 "import os, site; d = os.path.normpath(os.path.join(sitedir, '%s')); "
		 "os.path.isdir(d) and site.addsitedir(d)\n",
		 way);
	if (!mirror->steps)
		return fstatat(dir, PYTHON_FILE, &st, AT_SYMLINK_NOFOLLOW) == 0 ?
			       0 :
			       file_replace(dir, PYTHON_FILE, text.data, text.len, 0600);
	step = plan_add(mirror->steps, MOUNT_FILE, dest, "keeps your packages in sight");
	step->mode = 0600;
	step->flags = MOUNT_WRITABLE;
	buf_add(&step->data, text.data, text.len);
	return 0;
}

/* An earlier jail that had only @name left its mount point, which would pass for the real thing. */
static bool remove_mount_point(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISDIR(st.st_mode) || (S_ISREG(st.st_mode) && !st.st_size)) &&
	       unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) == 0;
}

/* Brings the links in @dir into line with @wanted. Many jobs may do this at once. */
static int update_links(int dir, const struct strv *wanted, const char *way)
{
	auto_strv struct strv others = { 0 };
	auto_strv struct strv links = { 0 };

	if (list_names(dir, NULL, &others, &links) < 0)
		return -1;
	strv_each(name, &links)
		if (!has_name(wanted, *name) && user_packages_made(dir, *name))
			(void)unlinkat(dir, *name, 0);
	strv_each(name, wanted) {
		auto_free char *text = NULL;

		if (has_name(&links, *name) ||
		    (has_name(&others, *name) && !remove_mount_point(dir, *name)))
			continue;
		text = path_join(way, *name);
		if (symlinkat(text, dir, *name) < 0 && errno != EEXIST)
			return -1;
	}
	return 0;
}

/* Makes the jail's own directory at @path, from which @way leads to the real one. */
static int mirror_directory(const struct mirror *mirror, const char *path, const char *way)
{
	const char *relative = in_home(mirror->policy, path);
	auto_fd int dir = mirror->steps ? -1 : home_enter(mirror->home, relative);
	auto_strv struct strv names = { 0 };
	auto_strv struct strv wanted = { 0 };

	if (mirror->steps)
		plan_add(mirror->steps, MOUNT_DIR, path, "takes new packages")->mode = 0700;
	else if (dir < 0)
		return -1;
	if (fnmatch(PYTHON_PACKAGES, relative, FNM_PATHNAME) == 0)
		return add_python_file(mirror, dir, path, way);
	if (list_names(AT_FDCWD, path, &names, NULL) < 0)
		return errno == ENOENT || errno == EACCES ? 0 : -1;
	strv_each(name, &names) {
		auto_free char *child = path_join(path, *name);
		auto_free char *text = path_join(way, *name);
		auto_free char *deeper = xasprintf("../%s", text);
		struct stat st;

		if (is_common(mirror->policy, child) && resolve_exact(child, &st) == 0 &&
		    S_ISDIR(st.st_mode)) {
			if (mirror_directory(mirror, child, deeper) < 0)
				return -1;
		} else if (mirror->steps) {
			plan_add(mirror->steps, MOUNT_SYMLINK, child, "your package")->source =
				take_ptr(&text);
		} else {
			strv_push(&wanted, *name);
		}
	}
	return mirror->steps ? 0 : update_links(dir, &wanted, way);
}

static int mirror_tree(struct mirror mirror, const struct plan_mount *mount)
{
	auto_free char *path = xstrdup(mount->source);
	const char *moved = strstr(mount->dest, "/" MOVED);
	auto_buf struct buf way = { 0 };

	for (const char *slash = moved; slash; slash = strchr(slash + 1, '/'))
		buf_add_str(&way, "../");
	buf_add_str(&way, moved + 1);
	return mirror_directory(&mirror, path, buf_str(&way));
}

int user_packages_link(const struct plan *plan, const struct policy *policy, int home,
		       struct err *err)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];

		if (!user_packages_moved(mount) ||
		    mirror_tree((struct mirror){ .policy = policy, .home = home }, mount) == 0)
			continue;
		err_errno(err, "cannot link what is in %s into the private home", mount->source);
		return err_remedy(err,
				  "check your quota, or start afresh with sjail --remove-home");
	}
	return 0;
}

/* A tree with any step beneath it stays in place, so that what is hidden there stays hidden. */
static bool may_move(const struct draft *draft, const struct plan_mount *mount)
{
	const struct plan *plan = draft->plan;
	const struct plan_mount *home;
	auto_free char *parent = NULL;

	if (mount->layer != LAYER_AUTO || !plan_shows_host(mount) || !S_ISDIR(mount->mode) ||
	    (mount->flags & MOUNT_WRITABLE) || !is_common(draft->policy, mount->dest))
		return false;
	for (size_t i = 0; i < plan->mount_count; i++)
		if (&plan->mounts[i] != mount && path_within(plan->mounts[i].dest, mount->dest))
			return false;
	parent = path_parent(mount->dest);
	home = plan_mount_at(plan, parent);
	return home && streq(home->dest, draft->policy->real_home) && !plan_shows_host(home) &&
	       (home->flags & MOUNT_WRITABLE);
}

/* LD_LIBRARY_PATH often names a directory within a Python package, and no link leads there. */
static void keep_named_parts(struct draft *draft)
{
	rules_each(rule, &draft->policy->fs.ro) {
		struct plan_mount *mount;
		struct stat st;

		if (!rule->real ||
		    fnmatch(PYTHON_PACKAGES "/*", in_home(draft->policy, rule->real), 0) != 0 ||
		    !user_packages_mount(draft->plan, rule->real) ||
		    plan_shows_host(plan_mount_at(draft->plan, rule->real)) ||
		    resolve_exact(rule->real, &st) < 0)
			continue;
		mount = draft_bind(draft, rule->real, &st, rule->real, rule->origin);
		mount->flags = MOUNT_OPTIONAL;
		mount->layer = LAYER_AUTO;
	}
}

void draft_user_packages(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	struct plan *plan = draft->plan;

	/* These show a directory only at its own path. */
	if (policy->backend == BACKEND_FIREJAIL || policy->backend == BACKEND_LANDLOCK)
		return;
	for (size_t i = 0, count = plan->mount_count; i < count; i++) {
		struct plan_mount *mount = &plan->mounts[i];

		if (!may_move(draft, mount))
			continue;
		str_replace(&mount->dest, moved_path(policy, mount->source));
		if (policy->fs.home == HOME_TMPFS)
			(void)mirror_tree((struct mirror){ .policy = policy, .steps = plan },
					  mount);
	}
	keep_named_parts(draft);
}
