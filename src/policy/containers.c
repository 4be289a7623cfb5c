#include "policy/containers.h"

#include "base/mem.h"
#include "policy/keys.h"

#define FUSE_DEVICE "/dev/fuse"

int containers_apply(struct policy *policy, struct err *err)
{
	static const char *const calls[] = { "pivot_root", "open_tree", "open_tree_attr", "fsmount",
					     "move_mount" };
	const struct key *key = key_find("seccomp.profile");
	const struct rule *chosen = policy_source(policy, key->name);

	if (!policy->containers)
		return 0;
	/* A config that only spells out the default has not asked for less. */
	if (chosen && policy->seccomp.profile != SECCOMP_NESTED &&
	    (policy->seccomp.profile == SECCOMP_STRICT || chosen->layer >= LAYER_PROJECT)) {
		auto_free char *value = policy_value_text(policy, key->name);

		err_set(err,
			"containers need namespaces, which seccomp.profile %s (from %s) refuses",
			value, chosen->origin);
		return err_remedy(err, "remove that setting, or do without containers");
	}
	/*
	 * After a pivot a namespace can drop the jail's mounts, and from there the kernel lets
	 * their mount points be renamed: a protected file could be replaced, and a hidden one read.
	 * From Linux 7.0 and 7.1, the other calls can make such a namespace too.
	 */
	for (size_t i = 0; policy->seccomp.profile != SECCOMP_NESTED && i < ARRAY_LEN(calls); i++)
		rules_add(&policy->seccomp.deny, calls[i], LAYER_AUTO, "containers");
	policy->seccomp.profile = SECCOMP_NESTED;
	if (!rules_have(&policy->fs.devices, FUSE_DEVICE))
		policy_add_found(&policy->fs.devices, FUSE_DEVICE, FUSE_DEVICE, "containers");
	return 0;
}
