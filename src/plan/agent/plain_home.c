/* The agent's files, where the jail's home is a plain directory with nothing mounted in it. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/agent/agent.h"
#include "plan/home.h"
#include "policy/profile.h"

/* Stands in for the step at the profile's @path, if there is one. */
static int place(const struct plan *plan, const struct policy *policy, const char *home,
		 const char *path, struct err *err)
{
	const struct plan at_home = { .home_source = (char *)home };
	auto_free char *dest = profile_dest(policy, path);
	const struct plan_mount *step = plan_mount_at(plan, dest);
	const char *relative = dest + strlen(policy->real_home), *name = path_base(dest);
	auto_free char *parent = path_parent(relative);
	auto_free char *above = xasprintf("%s%s", home, parent);
	auto_fd int dir = -1;
	bool there;

	if (!step || !streq(step->dest, dest) ||
	    (step->kind != MOUNT_FILE && !plan_shows_host(step)))
		return 0;
	/* An empty mount point would otherwise be kept under another name, at every start. */
	dir = file_open_nolinks(AT_FDCWD, above, O_PATH | O_DIRECTORY, 0);
	(void)unlinkat(dir, name, AT_REMOVEDIR);
	fd_release(&dir);
	dir = home_make_room(&at_home, relative + 1, &there);
	if (dir >= 0 && step->kind == MOUNT_FILE) {
		if (file_replace(dir, name, buf_str(&step->data), step->data.len, step->mode) == 0)
			return 0;
	} else if (dir >= 0 && (!there || unlinkat(dir, name, 0) == 0) &&
		   (symlinkat(step->source, dir, name) == 0 || errno == EEXIST)) {
		return 0;
	}
	err_errno(err, "cannot put %s into the jail's home", path);
	return err_remedy(err, "check your quota, or start afresh with sjail --remove-home");
}

int agent_in_place(const struct plan *plan, const struct policy *policy, const char *home,
		   struct err *err)
{
	static const char *const lists[] = { "show", "install", "instructions" };
	struct json_object *item;

	for (size_t list = 0; policy->fs.home != HOME_READ && list < ARRAY_LEN(lists); list++)
		for (size_t i = 0; (item = profile_item(policy->agent.section, lists[list], i));
		     i++)
			if (place(plan, policy, home, json_as_str(item), err) < 0)
				return -1;
	return 0;
}
