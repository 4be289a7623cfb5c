#include "jail/backend/nfs_race.h"

#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/additive.h"
#include "jail/backend/gaps.h"

#define VERSION_OF(major, minor, patch) ((major)*1000000UL + (minor)*1000UL + (patch))

static unsigned long parse_version(const char *text)
{
	unsigned long parts[3] = { 0 };
	char *end;

	for (size_t i = 0; i < ARRAY_LEN(parts); i++, text = end + 1) {
		parts[i] = strtoul(text, &end, 10);
		if (*end != '.')
			break;
	}
	return VERSION_OF(parts[0], parts[1], parts[2]);
}

/* Linux commit 0c8c7c559740 mended it in 6.10, and went into two long-term series. */
bool nfs_race_in_kernel(const char *release, const char *version)
{
	/* Debian's release stays at 6.1.0, and only this string tells the patch level. */
	const char *debian = strstr(version, " Debian ");
	unsigned long number = parse_version(debian ? debian + strlen(" Debian ") : release);

	return number < VERSION_OF(6, 1, 101) ||
	       (number >= VERSION_OF(6, 2, 0) && number < VERSION_OF(6, 6, 42)) ||
	       (number >= VERSION_OF(6, 7, 0) && number < VERSION_OF(6, 10, 0));
}

bool nfs_race_in(const char *dir)
{
	struct utsname system;
	struct statfs fs;

	if (uname(&system) == 0 && !nfs_race_in_kernel(system.release, system.version))
		return false;
	return statfs(dir, &fs) < 0 || fs.f_type == NFS_SUPER_MAGIC;
}

/* The loss of any mount that holds @step, within the host's trees, uncovers it too. */
static bool can_be_detached(const struct plan *built, const struct plan_mount *step)
{
	for (; plan_shows_host(step_holder(built, step)); step = step_holder(built, step)) {
		auto_free char *parent = path_parent(step->dest);

		if (nfs_race_in(parent))
			return true;
	}
	return false;
}

int nfs_race_check(const struct plan *built, const struct policy *policy, struct err *err)
{
	if (gap_is_accepted(policy, NFS_RACE_GAP))
		return 0;
	for (size_t i = 0; i < built->mount_count; i++) {
		const struct plan_mount *step = &built->mounts[i];

		if (!step_conceals(built, step) || !can_be_detached(built, step))
			continue;
		err_set(err,
			"cannot keep %s hidden: on NFS, this kernel lets a jail uncover it for a "
			"moment",
			step->dest);
		return err_remedy(
			err,
			"move it out of the trees that the jail sees; or, to run with that "
			"gap in the jail, add \"accept_gaps\": [\"" NFS_RACE_GAP "\"] to %s",
			policy->user_config);
	}
	return 0;
}
