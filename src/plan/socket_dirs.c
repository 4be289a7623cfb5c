/*
 * Keeps the sockets that hand out Slurm's credentials out of the trees that a jail sees. A cover
 * would not do: a daemon that restarts makes its socket anew, often with the directory, and the
 * kernel then drops the cover. So the directory above is rebuilt from its other entries.
 */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"
#include "plan/slurm_places.h"
#include "policy/path_trust.h"

#define ENTRIES_MAX 512

/* Fails with E2BIG past ENTRIES_MAX. */
static int list_names(const char *directory, struct strv *names)
{
	DIR *stream = opendir(directory);
	const struct dirent *entry;

	if (!stream)
		return -1;
	while (names->n <= ENTRIES_MAX && (entry = readdir(stream)))
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strv_push(names, entry->d_name);
	closedir(stream);
	errno = E2BIG;
	return names->n > ENTRIES_MAX ? -1 : 0;
}

/* Is @directory absent, or does it hold nothing but the daemon's files? */
static bool is_daemons_own(const char *directory, const char *socket_name)
{
	auto_strv struct strv names = { 0 };

	if (!strchr(directory + 1, '/'))
		return false;
	if (list_names(directory, &names) < 0)
		return errno != E2BIG;
	strv_each(name, &names)
		if (!starts_with(*name, socket_name) && !starts_with(*name, "munge") &&
		    !ends_with(*name, ".pid"))
			return false;
	return true;
}

char *draft_socket_place(const char *socket)
{
	auto_walk struct walk walk = { 0 };
	auto_free char *directory = NULL;
	struct err ignored;

	if (walk_path(&walk, socket, &ignored) < 0)
		return path_clean(socket);
	directory = path_parent(walk.real);
	return is_daemons_own(directory, path_base(walk.real)) ? take_ptr(&directory) :
								 take_ptr(&walk.real);
}

/* Shows the entry @path of a rebuilt directory as its tree did, for the reason @why. */
static void keep_entry(struct draft *draft, const char *path, const char *why)
{
	char text[PATH_MAX] = { 0 };
	struct plan_mount *mount;
	struct stat st;

	if (draft_find(draft, path) || lstat(path, &st) < 0)
		return;
	if (S_ISLNK(st.st_mode)) {
		if (readlink(path, text, sizeof(text) - 1) > 0)
			draft_symlink(draft, path, text, "a link on the host");
	} else if ((S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)) && resolve_exact(path, &st) == 0) {
		mount = draft_bind(draft, path, &st, path, why);
		/* At the weakest layer, so that every hide rule still takes it away. */
		mount->flags = MOUNT_OPTIONAL;
	}
}

static int rebuild(struct draft *draft, const char *directory, const char *place, struct err *err)
{
	const struct plan_mount *shown = plan_mount_at(draft->plan, directory);
	auto_free char *why = xstrdup(shown->why);
	auto_strv struct strv names = { 0 };
	struct plan_mount *mount;

	if (list_names(directory, &names) < 0) {
		err_errno(err, "cannot show %s (at most %d entries) without %s, which is among %s",
			  directory, ENTRIES_MAX, place, SLURM_PLACES_WHY);
		return err_remedy(err, "ask your administrator to keep the socket under /run");
	}
	mount = draft_put(draft, MOUNT_TMPFS, directory, "rebuilt without " SLURM_PLACES_WHY);
	mount->flags = MOUNT_REBUILT;
	mount->mode = 0755;
	strv_each(name, &names) {
		auto_free char *path = path_join(directory, *name);

		if (!streq(path, place))
			keep_entry(draft, path, why);
	}
	return 0;
}

int draft_leave_out(struct draft *draft, const char *place, struct err *err)
{
	auto_free char *above = path_parent(place);
	const struct plan_mount *tree;
	struct stat st;

	if (!plan_shows_host(plan_mount_at(draft->plan, above)))
		return 0;
	while (stat(above, &st) < 0)
		str_replace(&above, path_parent(above));
	tree = plan_mount_at(draft->plan, above);
	if (!plan_shows_host(tree) || !S_ISDIR(st.st_mode))
		return 0;
	if (!(tree->flags & MOUNT_WRITABLE))
		return rebuild(draft, above, place, err);
	/* The jail could add nothing to a rebuilt directory. */
	err_set(err, "%s cannot be writable: Slurm's credentials are handed out at %s", tree->dest,
		place);
	return err_remedy(err, "make only directories beneath it writable (%s)", tree->why);
}
