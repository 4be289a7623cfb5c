/* Runs outside. A jail can write these ACLs, which gets it only a library and some groups' names.
 */
#include "plan/acls.h"

#include <grp.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/mem.h"
#include "fence/fence.h"

#define LIBRARY INSIDE_LIBEXEC "/sjail-acl.so"
#define NAMED_GROUPS_MAX 16

struct groups {
	gid_t v[NAMED_GROUPS_MAX];
	size_t n;
};

static void note_group(struct groups *groups, gid_t id)
{
	for (size_t i = 0; i < groups->n; i++)
		if (groups->v[i] == id)
			return;
	if (groups->n < ARRAY_LEN(groups->v) && !id_is_system(id))
		groups->v[groups->n++] = id;
}

/* Only the tops of the trees that were asked for are examined: sjail walks none. */
static bool has_other_ids(const struct policy *policy, const struct plan_mount *mount,
			  struct groups *groups)
{
	static const char *const names[] = { ACL_DEFAULT_NAME, ACL_ACCESS_NAME };
	bool found = false;

	if (mount->layer <= LAYER_AUTO || !plan_shows_host(mount) || !S_ISDIR(mount->mode) ||
	    (mount->flags & (MOUNT_PROTECTS | MOUNT_DEVICES)))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		struct acl acl;
		size_t count = acl_count(lgetxattr(mount->source, names[i], &acl, sizeof(acl)));

		for (const struct acl_entry *e = acl.entries; e < acl.entries + count; e++) {
			uint32_t id = le32toh(e->id);
			bool group = le16toh(e->tag) == ACL_TAG_GROUP && id != policy->gid;

			found |= group || (le16toh(e->tag) == ACL_TAG_USER && id != policy->uid);
			if (group)
				note_group(groups, id);
		}
	}
	return found;
}

void draft_acls(struct draft *draft)
{
	struct plan_mount *file = draft_find(draft, "/etc/group");
	struct groups groups = { 0 };
	bool needed = false;

	if (draft->policy->backend == BACKEND_LANDLOCK)
		return;
	for (size_t i = 0; i < draft->plan->mount_count; i++)
		needed |= has_other_ids(draft->policy, &draft->plan->mounts[i], &groups);
	if (needed)
		fence_preload(&draft->plan->env, LIBRARY);
	for (size_t i = 0; file && file->kind == MOUNT_FILE && i < groups.n; i++) {
		const struct group *group = getgrgid(groups.v[i]);

		if (group)
			buf_addf(&file->data, "%s:x:%u:\n", group->gr_name,
				 (unsigned int)groups.v[i]);
	}
}

const char *acls_tree(const struct plan *plan, const struct policy *policy)
{
	struct groups groups = { 0 };

	if (!strstr(env_get(plan->env.v, "LD_PRELOAD") ?: "", LIBRARY))
		return NULL;
	for (size_t i = 0; i < plan->mount_count; i++)
		if (has_other_ids(policy, &plan->mounts[i], &groups))
			return plan->mounts[i].dest;
	return NULL;
}
