/* Runs outside. Another jail may have chosen the names here: none is followed if it is a link. */
#include "jail/backend/additive.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/mountpoint.h"

/* Each is a mount, and three of the 9000 arguments that bubblewrap takes. */
#define ENTRIES_MAX 1024
#define ALL_ENTRIES_MAX 2048

struct listing {
	char *path;
	DIR *stream; /* NULL if it cannot be rebuilt */
	struct strv names;
};

struct rebuild {
	const struct plan *plan;
	struct plan *built;
	struct listing *listings;
	size_t count, entries;
};

const struct plan_mount *step_holder(const struct plan *plan, const struct plan_mount *step)
{
	auto_free char *parent = path_parent(step->dest);

	return mountpoint_enclosing(plan, (size_t)(step - plan->mounts), parent);
}

bool step_conceals(const struct plan *plan, const struct plan_mount *step)
{
	bool replaces = step->kind == MOUNT_HIDE ||
			(step->kind == MOUNT_TMPFS && !(step->flags & MOUNT_AUTOMOUNTS)) ||
			(step->kind == MOUNT_FILE && !(step->flags & MOUNT_OPTIONAL)) ||
			(step->kind == MOUNT_BIND && S_ISDIR(step->mode) && !plan_shows_host(step));

	return replaces && plan_shows_host(step_holder(plan, step));
}

static const struct listing *find_listing(const struct rebuild *rebuild, const char *path)
{
	for (size_t i = 0; i < rebuild->count; i++)
		if (streq(rebuild->listings[i].path, path))
			return &rebuild->listings[i];
	return NULL;
}

static bool is_rebuilt(const struct rebuild *rebuild, const char *path)
{
	const struct listing *listing = find_listing(rebuild, path);

	return listing && listing->stream;
}

static void list(struct rebuild *rebuild, const char *path)
{
	struct listing *listing = ARRAY_PUSH(rebuild->listings, rebuild->count);
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	listing->path = xstrdup(path);
	if (!stream)
		return;
	take_fd(&fd);
	while (listing->names.n <= ENTRIES_MAX && (errno = 0, entry = readdir(stream)))
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strv_push(&listing->names, entry->d_name);
	if (listing->names.n > ENTRIES_MAX || errno ||
	    rebuild->entries + listing->names.n > ALL_ENTRIES_MAX) {
		closedir(stream);
		return;
	}
	rebuild->entries += listing->names.n;
	listing->stream = stream;
}

/*
 * Returns whether the directory @path is beyond the host's reach: it is the jail's own, or is now
 * to be rebuilt. That is of use only if the same holds for its parent.
 */
static bool choose(struct rebuild *rebuild, const char *path)
{
	const struct plan_mount *tree = plan_mount_at(rebuild->plan, path);
	auto_free char *parent = path_parent(path);

	if (!plan_shows_host(tree))
		return true;
	if (!choose(rebuild, parent) || (tree->flags & (MOUNT_WRITABLE | MOUNT_DEVICES)) ||
	    path_within(path, "/sys"))
		return false;
	if (!find_listing(rebuild, path))
		list(rebuild, path);
	return is_rebuilt(rebuild, path);
}

static bool has_step(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (streq(plan->mounts[i].dest, path))
			return true;
	return false;
}

static void add_entry(struct rebuild *rebuild, int dir, const char *path)
{
	char text[PATH_MAX] = { 0 };
	struct plan_mount *step;
	struct stat st;

	if (fstatat(dir, path_base(path), &st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		return;
	if (S_ISLNK(st.st_mode)) {
		if (readlinkat(dir, path_base(path), text, sizeof(text) - 1) > 0)
			plan_add(rebuild->built, MOUNT_SYMLINK, path, NULL)->source = xstrdup(text);
		return;
	}
	step = plan_add(rebuild->built, MOUNT_BIND, path, NULL);
	step->flags = MOUNT_OPTIONAL | MOUNT_ENTRY;
	step->source = xstrdup(path);
	step->device = st.st_dev;
	step->inode = st.st_ino;
	step->mode = st.st_mode;
}

static void add_directory(struct rebuild *rebuild, const char *path)
{
	const struct listing *listing = find_listing(rebuild, path);
	auto_free char *parent = path_parent(path);
	enum mount_kind kind = is_rebuilt(rebuild, parent) ? MOUNT_DIR : MOUNT_TMPFS;
	struct stat st = { 0 };

	(void)fstat(dirfd(listing->stream), &st);
	plan_add(rebuild->built, kind, path, NULL)->mode = (st.st_mode & 0755) | 0700;
	strv_each(name, &listing->names) {
		auto_free char *entry = path_join(path, *name);

		if (has_step(rebuild->plan, entry))
			continue;
		if (is_rebuilt(rebuild, entry))
			add_directory(rebuild, entry);
		else
			add_entry(rebuild, dirfd(listing->stream), entry);
	}
}

static void copy_step(struct rebuild *rebuild, const struct plan_mount *step)
{
	auto_free char *parent = path_parent(step->dest);
	struct plan_mount *copy = plan_add(rebuild->built, step->kind, step->dest, step->why);

	copy->flags = step->flags;
	copy->source = xstrdup(step->source);
	copy->device = step->device;
	copy->inode = step->inode;
	copy->mode = step->mode;
	copy->layer = step->layer;
	buf_add(&copy->data, buf_str(&step->data), step->data.len);
	/* There is nothing left to hide, but the name still shows. */
	if (step->kind == MOUNT_HIDE && is_rebuilt(rebuild, parent)) {
		copy->kind = S_ISDIR(step->mode) ? MOUNT_DIR : MOUNT_FILE;
		copy->mode = S_ISDIR(step->mode) ? 0755 : 0444;
	}
}

void additive_build(struct plan *built, const struct plan *plan)
{
	struct rebuild rebuild = { .plan = plan, .built = built };

	built->home_source = xstrdup(plan->home_source);
	for (size_t i = 0; i < plan->mount_count; i++) {
		auto_free char *parent = path_parent(plan->mounts[i].dest);

		if (step_conceals(plan, &plan->mounts[i]))
			(void)choose(&rebuild, parent);
	}
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *step = &plan->mounts[i];

		if (plan_shows_host(step) && is_rebuilt(&rebuild, step->dest))
			add_directory(&rebuild, step->dest);
		else
			copy_step(&rebuild, step);
	}
	plan_add(built, MOUNT_DIR, PARTS_DIR, NULL)->mode = 0700;
	for (size_t i = 0; i < rebuild.count; i++) {
		if (rebuild.listings[i].stream)
			closedir(rebuild.listings[i].stream);
		strv_free(&rebuild.listings[i].names);
		free(rebuild.listings[i].path);
	}
	free(rebuild.listings);
}
