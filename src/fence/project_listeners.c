/*
 * Runs outside the jail. A record is a symbolic link, since a Landlock jail with the gap
 * shared-memory can make and write regular files in every step's directory, but no other kind.
 */
#include "fence/project_listeners.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/helper_env.h"

/* The kernel never gives a cookie twice, so old ones do no harm. */
#define RECORD "listener-2.%" PRIx64

void project_listeners_note(const struct fence_spec *spec, uint64_t cookie, bool listening)
{
	const char *dir = env_get(spec->helper_env, HELPER_STEP_VARIABLE);
	auto_free char *path = dir ? xasprintf("%s/" RECORD, dir, cookie) : NULL;

	if (path)
		(void)!(listening ? symlink(".", path) : unlink(path));
}

bool project_listeners_have(const struct fence_spec *spec, uint64_t cookie)
{
	auto_free char *name = xasprintf(RECORD, cookie);
	auto_strv struct strv paths = { 0 };
	struct stat st;

	channel_find_in_steps(name, &paths);
	strv_each(path, &paths) {
		auto_free char *step = path_parent(*path);
		auto_free char *job = path_parent(step);
		const char *project = strchr(path_base(job), '.');

		if (project && streq(project + 1, path_base(spec->policy->project_state)) &&
		    lstat(*path, &st) == 0 && S_ISLNK(st.st_mode))
			return true;
	}
	return false;
}
