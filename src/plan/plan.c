#include "plan/plan.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

struct plan_mount *plan_add(struct plan *plan, enum mount_kind kind, const char *dest,
			    const char *why)
{
	struct plan_mount *mount = ARRAY_PUSH(plan->mounts, plan->mount_count);

	*mount = (struct plan_mount){ .kind = kind, .dest = xstrdup(dest), .why = xstrdup(why) };
	return mount;
}

void plan_mount_free(struct plan_mount *mount)
{
	free(mount->dest);
	free(mount->source);
	free(mount->why);
	buf_free(&mount->data);
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		plan_mount_free(&plan->mounts[i]);
	free(plan->mounts);
	free(plan->home_source);
	free(plan->cwd);
	strv_free(&plan->env);
	strv_free(&plan->late_env);
	if (plan->kit)
		proxy_kit_free(plan->kit);
	free(plan->kit);
	*plan = (struct plan){ 0 };
}

const struct plan_mount *plan_mount_at(const struct plan *plan, const char *path)
{
	const struct plan_mount *best = NULL;
	size_t most = strlen(path), least = 1;

	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];
		size_t length = strlen(mount->dest);

		/* Steps share their beginnings, so the last byte rules out most of them. */
		if (length >= least && length <= most &&
		    path[length - 1] == mount->dest[length - 1] && mount->kind != MOUNT_DIR &&
		    mount->kind != MOUNT_SYMLINK && path_within(path, mount->dest)) {
			best = mount;
			least = length;
		}
	}
	return best;
}

bool plan_shows_host(const struct plan_mount *mount)
{
	return mount && mount->kind == MOUNT_BIND && streq(mount->source, mount->dest);
}

bool plan_can_write(const struct plan *plan, const char *path)
{
	const struct plan_mount *mount = plan_mount_at(plan, path);

	return mount && (mount->flags & MOUNT_WRITABLE);
}

bool plan_is_private_home(const struct plan *plan, const struct plan_mount *mount)
{
	return mount && mount->kind == MOUNT_BIND && plan->home_source &&
	       streq(mount->source, plan->home_source);
}
