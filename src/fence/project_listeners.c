#include "fence/project_listeners.h"

#include <errno.h>
#include <fcntl.h>

#include "base/channel.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/helper_env.h"

/* An array of uint64_t. The kernel never gives a cookie twice, so old ones do no harm. */
#define TABLE "listeners-1"

int project_listeners_create(const struct fence_spec *spec)
{
	const char *dir = env_get(spec->helper_env, HELPER_STEP_VARIABLE);
	auto_free char *path = dir ? path_join(dir, TABLE) : NULL;

	errno = ENOENT;
	return path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
}

static bool table_has(const char *path, uint64_t cookie)
{
	auto_buf struct buf table = { 0 };

	if (file_read(AT_FDCWD, path, &table, LISTENERS_MAX * sizeof(cookie)) < 0)
		return false;
	for (size_t at = 0; at + sizeof(cookie) <= table.len; at += sizeof(cookie))
		if (memcmp(table.data + at, &cookie, sizeof(cookie)) == 0)
			return true;
	return false;
}

bool project_listeners_have(const struct fence_spec *spec, uint64_t cookie)
{
	auto_strv struct strv paths = { 0 };

	channel_find_in_steps(TABLE, &paths);
	strv_each(path, &paths) {
		auto_free char *step = path_parent(*path);
		auto_free char *job = path_parent(step);
		const char *project = strchr(path_base(job), '.');

		if (cookie && project &&
		    streq(project + 1, path_base(spec->policy->project_state)) &&
		    table_has(*path, cookie))
			return true;
	}
	return false;
}
