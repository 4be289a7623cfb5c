#include "jail/backend/mountpoint.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

const struct plan_mount *mountpoint_enclosing(const struct plan *plan, size_t count,
					      const char *path)
{
	while (count--) {
		const struct plan_mount *step = &plan->mounts[count];

		if (step->kind != MOUNT_DIR && step->kind != MOUNT_SYMLINK &&
		    path_within(path, step->dest))
			return step;
	}
	return NULL;
}

static bool is_private_home(const struct plan *plan, const struct plan_mount *step)
{
	return step && step->kind == MOUNT_BIND && plan->home_source &&
	       path_within(step->source, plan->home_source);
}

bool mountpoint_may_create(const struct plan *plan, const struct plan_mount *enclosing)
{
	if (!enclosing || enclosing->kind != MOUNT_BIND || is_private_home(plan, enclosing))
		return true;
	/* A job's own directories, as opposed to the host's. */
	return !streq(enclosing->source, enclosing->dest) &&
	       (streq(enclosing->dest, "/tmp") || streq(enclosing->dest, "/dev/shm"));
}

int mountpoint_make(int root, const char *path, bool directory, mode_t mode)
{
	int flags = directory ? O_PATH | O_DIRECTORY : O_PATH;
	int fd = file_open_nolinks(root, path, flags, 0);

	if (fd >= 0 || errno != ENOENT)
		return fd;

	auto_free char *above = path_parent(path);
	auto_fd int parent = file_open_nolinks(root, above, O_PATH | O_DIRECTORY, 0);
	const char *name = path_base(path);

	if (parent < 0 && errno == ENOENT)
		parent = mountpoint_make(root, above, true, 0755);
	if (parent < 0)
		return -1;
	if (directory)
		return file_make_dirs_nolinks(parent, name, mode, NULL);
	if (mknodat(parent, name, S_IFREG | mode, 0) < 0 && errno != EEXIST)
		return -1;
	return file_open_nolinks(parent, name, flags, 0);
}

int mountpoint_error(const struct plan *plan, const struct plan_mount *enclosing, const char *dest,
		     struct err *err)
{
	if (errno != ELOOP && errno != ENOTDIR && errno != EISDIR)
		return err_errno(err, "cannot set up %s in the jail", dest);
	err_set(err, "cannot set up %s in the jail: a link or another file is in the way", dest);
	if (is_private_home(plan, enclosing))
		return err_remedy(err,
				  "an earlier run left it in the private home: remove it from "
				  "the path %s%s",
				  enclosing->source, dest + strlen(enclosing->dest));
	return err_remedy(err, "remove the link, or name its target instead");
}

int mountpoint_listen(int fd, int dir, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir,
		       name);
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return listen(fd, SOMAXCONN);
}
