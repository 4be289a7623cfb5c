/* The home inside. A private one is hostile: whatever an earlier jail left there is never followed.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/plan/draft.h"

int draft_home(struct draft *draft, struct err *err)
{
	const struct policy *policy = draft->policy;
	struct plan_mount *mount;
	struct stat st = { .st_mode = S_IFDIR | 0700 };

	draft_keep_spelling(draft, policy->home, policy->real_home);
	if (policy->fs.home == HOME_READ) {
		if (resolve_exact(policy->real_home, &st) < 0)
			return err_errno(err, "cannot map your home, %s", policy->real_home);
		draft_bind(draft, policy->real_home, &st, policy->real_home, "filesystem.home")
			->layer = LAYER_USER;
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

void draft_home_copies(struct draft *draft)
{
	(void)draft;
}

int plan_prepare(struct plan *plan, const struct policy *policy, struct err *err)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		struct plan_mount *mount = &plan->mounts[i];
		auto_free char *made = NULL;
		struct stat st;

		if (!plan_is_private_home(plan, mount))
			continue;
		made = policy_state_subdir(policy, "home", err);
		if (!made)
			return -1;
		if (resolve_exact(mount->source, &st) < 0)
			return err_errno(err, "cannot open the private home %s", mount->source);
		mount->device = st.st_dev;
		mount->inode = st.st_ino;
	}
	return 0;
}
