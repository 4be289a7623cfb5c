#include "jail/plan/view.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

const char *view_layer(enum layer layer)
{
	static const char *const names[] = { "default", "auto", "profile", "site",
					     "user",	"flag", "project", "enforce" };

	return names[layer];
}

const char *view_net_mode(enum net_mode mode)
{
	static const char *const names[] = { "proxy", "none", "cluster", "host" };

	return names[mode];
}

const char *view_home_mode(enum home_mode mode)
{
	static const char *const names[] = { "private", "tmpfs", "read" };

	return names[mode];
}

const char *view_access(const struct plan_mount *mount)
{
	static const char *const kinds[] = {
		[MOUNT_TMPFS] = "tmpfs", [MOUNT_DIR] = "dir",	  [MOUNT_SYMLINK] = "link",
		[MOUNT_FILE] = "file",	 [MOUNT_HIDE] = "hidden", [MOUNT_PROC] = "proc",
		[MOUNT_DEV] = "dev",
	};

	if (mount->flags & MOUNT_COVERS)
		return "hidden";
	if (mount->kind != MOUNT_BIND)
		return kinds[mount->kind];
	if (mount->flags & MOUNT_DEVICES)
		return "device";
	if (mount->flags & MOUNT_PROTECTS)
		return "protected";
	return mount->flags & MOUNT_WRITABLE ? "rw" : "ro";
}

static struct json_object *describe_mount(const struct plan_mount *mount, bool inside)
{
	struct json_object *object = json_object_new_object();

	json_add_text(object, "path", mount->dest);
	json_add_str(object, "access", view_access(mount));
	json_add_bool(object, "writable", mount->flags & MOUNT_WRITABLE);
	if (!inside && !plan_shows_host(mount))
		json_add_text(object, "source", mount->source);
	/* A rule's origin names a config file. */
	if (!inside || mount->layer <= LAYER_AUTO)
		json_add_text(object, "why", mount->why);
	json_add_str(object, "layer", view_layer(mount->layer));
	return object;
}

/* A pin would point at what is hidden beneath it; the rest is noise. */
static bool told_inside(const struct plan_mount *mount)
{
	if ((mount->flags & MOUNT_COVERS) || (mount->why && streq(mount->why, PLAN_WHY_PINNED)))
		return false;
	if (mount->kind == MOUNT_BIND && !plan_shows_host(mount))
		return mount->flags & MOUNT_WRITABLE;
	return mount->kind != MOUNT_SYMLINK && mount->kind != MOUNT_DIR &&
	       mount->kind != MOUNT_FILE;
}

static struct json_object *describe(const struct plan *plan, const struct policy *policy,
				    bool inside)
{
	struct json_object *view = json_object_new_object();
	struct json_object *mounts = json_object_new_array();

	json_add_int(view, "version", VIEW_VERSION);
	json_add_text(view, "project", policy->project);
	json_add_str(view, "home", view_home_mode(policy->fs.home));
	json_add_str(view, "network", view_net_mode(policy->net.mode));
	json_add_bool(view, "slurm", plan->chaperon);
	for (size_t i = 0; i < plan->mount_count; i++)
		if (!inside || told_inside(&plan->mounts[i]))
			json_object_array_add(mounts, describe_mount(&plan->mounts[i], inside));
	json_object_object_add(view, "mounts", mounts);
	return view;
}

struct json_object *view_plan(const struct plan *plan, const struct policy *policy)
{
	struct json_object *view = describe(plan, policy, false);
	struct json_object *names = json_object_new_array();

	json_add_text(view, "directory", plan->cwd);
	strv_each(entry, &plan->env) {
		auto_free char *name = env_name(*entry);

		json_object_array_add(names, json_new_text(name));
	}
	json_object_object_add(view, "environment", names);
	return view;
}

void view_format_mounts(struct buf *out, struct json_object *view)
{
	struct json_object *mounts = json_get(view, "mounts", json_type_array);

	for (size_t i = 0; mounts && i < json_object_array_length(mounts); i++) {
		struct json_object *mount = json_object_array_get_idx(mounts, i);
		const char *access = json_get_str(mount, "access");
		const char *path = json_get_str(mount, "path");
		const char *source = json_get_str(mount, "source");
		const char *why = json_get_str(mount, "why");

		if (!access || !path)
			continue;
		buf_addf(out, "  %-10s", access);
		text_escape(out, path);
		if (source) {
			buf_add_str(out, streq(access, "link") ? " -> " : " from ");
			text_escape(out, source);
		}
		if (why) {
			buf_add_str(out, "  (");
			text_escape(out, why);
			buf_add_char(out, ')');
		}
		buf_add_char(out, '\n');
	}
}

void view_add(struct plan *plan, const struct policy *policy)
{
	auto_json struct json_object *view = describe(plan, policy, true);
	struct plan_mount *file = plan_add(plan, MOUNT_FILE, INSIDE_VIEW, "sjail");

	file->mode = 0444;
	buf_add_str(&file->data, json_text(view));
}

void view_format_summary(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	size_t count = 0;

	buf_add_str(out, "writable: ");
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];

		if (!plan_shows_host(mount) || !streq(view_access(mount), "rw") ||
		    !told_inside(mount))
			continue;
		buf_add_str(out, count++ ? ", " : "");
		text_escape(out, streq(mount->dest, policy->real_project) ? policy->project :
									    mount->dest);
	}
	buf_addf(out, "%s; home: %s; network: %s", count ? "" : "nothing",
		 view_home_mode(policy->fs.home), view_net_mode(policy->net.mode));
}
