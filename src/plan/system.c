/* What every jail starts from: the system's directories, its devices, and directories of its own.
 */
#include <dirent.h>
#include <glob.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/door.h"
#include "plan/draft.h"

static const char *const system_dirs[] = {
	"/usr",
	"/etc",
	"/sys",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	/* Where distributions keep generated parts of their packages. */
	"/var/lib/ca-certificates",
	"/var/lib/texmf",
	"/var/cache/fontconfig",
};

/* Names in /dev: GPUs and other accelerators, then fabrics and MPI's single-copy helpers. */
static const char *const default_devices[] = {
	"nvidia*", "gdrdrv", "kfd",  "dri",   "dxg",	"accel*", "neuron*", "infiniband",
	"hfi1*",   "ipath*", "cxi*", "kgni*", "kdreg2", "xpmem",  "knem",    NULL,
};

static void add_scratch(struct draft *draft, const char *dest, mode_t mode)
{
	struct plan_mount *mount = draft_put(draft, MOUNT_TMPFS, dest, "the jail's own");

	mount->flags = MOUNT_WRITABLE;
	mount->mode = mode;
}

void draft_system(struct draft *draft)
{
	auto_free char *runtime = xasprintf("/run/user/%u", (unsigned int)draft->policy->uid);

	for (size_t i = 0; i < ARRAY_LEN(system_dirs); i++)
		draft_map(draft, system_dirs[i], "system");
	draft_put(draft, MOUNT_PROC, "/proc", "the jail's own");
	draft_put(draft, MOUNT_DEV, "/dev", "the jail's own");
	draft_put(draft, MOUNT_TMPFS, "/run", "the jail's own")->mode = 0755;
	draft_put(draft, MOUNT_DIR, INSIDE_DIR, "sjail")->mode = 0755;
	draft_put(draft, MOUNT_DIR, INSIDE_BIN, "sjail")->mode = 0755;
	add_scratch(draft, "/dev/shm", 01777);
	add_scratch(draft, "/tmp", 01777);
	add_scratch(draft, "/var/tmp", 01777);
	add_scratch(draft, runtime, 0700);
	if (draft->plan->network != PLAN_NET_HOST)
		add_scratch(draft, DOOR_DIR, 0700);
	*ARRAY_PUSH(draft->links, draft->link_count) =
		(struct path_link){ .path = xstrdup("/var/run"), .text = xstrdup("../run") };
}

static void add_device(struct draft *draft, const char *path, const char *why, enum layer layer)
{
	auto_resolved struct resolved found = { 0 };
	struct plan_mount *mount;

	/* A jail can write in /dev/shm, and the host's terminals are never shown. */
	if (path_within(path, "/dev/shm") || resolve_path(path, &found) < 0 ||
	    !starts_with(found.real, "/dev/") || path_within(found.real, "/dev/shm") ||
	    path_within(found.real, "/dev/pts"))
		return;
	/* The site's ceiling judges where globs and links lead, not how a rule is spelled. */
	if (!policy_allows_device(draft->policy, found.real))
		return;
	draft_keep_links(draft, &found);
	mount = draft_bind(draft, found.real, &found.st, found.real, why);
	mount->flags = MOUNT_DEVICES | MOUNT_OPTIONAL;
	if (!S_ISDIR(found.st.st_mode))
		mount->flags |= MOUNT_WRITABLE;
	mount->layer = layer;
}

/* Devices differ from node to node, so these go by their spelling, and may be globs. */
int draft_devices(struct draft *draft, struct err *err)
{
	DIR *dev = opendir("/dev");
	const struct dirent *entry;

	while (dev && (entry = readdir(dev))) {
		if (text_matches(entry->d_name, default_devices)) {
			auto_free char *path = path_join("/dev", entry->d_name);

			add_device(draft, path, "accelerator or fabric", LAYER_DEFAULT);
		}
	}
	if (dev)
		closedir(dev);
	rules_each(rule, &draft->policy->fs.devices) {
		glob_t matches = { 0 };

		if (!starts_with(rule->value, "/dev/")) {
			err_set(err, "filesystem.devices: %s (from %s) is not within /dev",
				rule->value, rule->origin);
			return err_remedy(err,
					  "list files and directories under filesystem.ro or rw");
		}
		if (glob(rule->value, 0, NULL, &matches) == 0)
			for (size_t i = 0; i < matches.gl_pathc; i++)
				add_device(draft, matches.gl_pathv[i], rule->origin, rule->layer);
		globfree(&matches);
	}
	return 0;
}
