#include "plan/view.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys.h"

const char *view_net_mode(enum net_mode mode)
{
	static const char *const names[] = { "proxy", "none", "cluster", "host" };

	return names[mode];
}

const char *view_home_mode(const struct plan *plan, const struct policy *policy)
{
	const struct plan_mount *home = plan_mount_at(plan, policy->real_home);

	if (plan_is_private_home(plan, home))
		return "private";
	return home && home->kind == MOUNT_TMPFS ? "tmpfs" : "read";
}

const char *view_access(const struct plan_mount *mount)
{
	static const char *const kinds[] = {
		[MOUNT_TMPFS] = "tmpfs", [MOUNT_DIR] = "dir",	  [MOUNT_SYMLINK] = "link",
		[MOUNT_FILE] = "file",	 [MOUNT_HIDE] = "hidden", [MOUNT_PROC] = "proc",
		[MOUNT_DEV] = "dev",
	};

	if (mount->flags & MOUNT_HIDES)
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
	json_add_str(object, "layer", policy_layer_name(mount->layer));
	return object;
}

/* A pin would point at what is hidden beneath it; the rest is noise. */
static bool told_inside(const struct plan_mount *mount)
{
	if (mount->flags & (MOUNT_HIDES | MOUNT_PINS))
		return false;
	if (mount->kind == MOUNT_BIND && !plan_shows_host(mount))
		return mount->flags & MOUNT_WRITABLE;
	return mount->kind != MOUNT_SYMLINK && mount->kind != MOUNT_DIR &&
	       mount->kind != MOUNT_FILE;
}

/* Never a value: one that a rule lets in may be a secret. */
static struct json_object *describe_env(const struct plan *plan)
{
	struct json_object *names = json_object_new_array();

	strv_each(entry, &plan->env) {
		auto_free char *name = env_name(*entry);

		json_object_array_add(names, json_new_text(name));
	}
	strv_each(name, &plan->late_env)
		if (!env_get(plan->env.v, *name))
			json_object_array_add(names, json_new_text(*name));
	return names;
}

static struct json_object *describe(const struct plan *plan, const struct policy *policy,
				    bool inside)
{
	struct json_object *view = json_object_new_object();
	struct json_object *mounts = json_object_new_array();

	json_add_int(view, "version", VIEW_VERSION);
	json_add_text(view, "project", policy->project);
	json_add_str(view, "home", view_home_mode(plan, policy));
	json_add_str(view, "network", view_net_mode(policy->net.mode));
	json_add_bool(view, "slurm", plan->chaperon);
	for (size_t i = 0; i < plan->mount_count; i++)
		if (!inside || told_inside(&plan->mounts[i]))
			json_object_array_add(mounts, describe_mount(&plan->mounts[i], inside));
	json_object_object_add(view, "mounts", mounts);
	json_object_object_add(view, "environment", describe_env(plan));
	return view;
}

struct json_object *view_plan(const struct plan *plan, const struct policy *policy)
{
	struct json_object *view = describe(plan, policy, false);
	auto_strv struct strv allowed = { 0 };

	rules_each(rule, &policy->net.allow)
		strv_push(&allowed, rule->value);
	if (plan->proxy)
		json_add_strv(view, "allow", &allowed);
	json_add_text(view, "directory", plan->cwd);
	return view;
}

static void format_mounts(struct buf *out, struct json_object *view)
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

void view_format(struct buf *out, struct json_object *view)
{
	static const char *const heads[] = { "project", "home", "network" };
	auto_strv struct strv allowed = { 0 };
	auto_strv struct strv names = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(heads); i++) {
		const char *value = json_get_str(view, heads[i]);

		buf_addf(out, "%s: ", heads[i]);
		text_escape(out, value ? value : "");
		buf_add_char(out, '\n');
	}
	json_get_strv(view, "allow", &allowed);
	strv_each(rule, &allowed) {
		buf_add_str(out, "  allow     ");
		text_escape(out, *rule);
		buf_add_char(out, '\n');
	}
	buf_addf(out, "slurm: %s\nmounts:\n",
		 json_get_bool(view, "slurm") ? "through the chaperon" : "none");
	format_mounts(out, view);
	json_get_strv(view, "environment", &names);
	buf_add_str(out, names.n ? "environment:" : "");
	strv_each(name, &names) {
		buf_add_char(out, ' ');
		text_escape(out, *name);
	}
	buf_add_str(out, names.n ? "\n" : "");
}

/* The lists that explain hosts, variables and commands inside. */
static const struct {
	const char *key;
	size_t offset;
} told_lists[] = {
	{ "network.allow", offsetof(struct policy, net.allow) },
	{ "network.deny", offsetof(struct policy, net.deny) },
	{ "network.direct", offsetof(struct policy, net.direct) },
	{ "enforce.network.allow", offsetof(struct policy, net.allow_ceiling) },
	{ "env.pass", offsetof(struct policy, env.pass) },
	{ "env.drop", offsetof(struct policy, env.drop) },
	{ "commands.block", offsetof(struct policy, block) },
	{ "seccomp.deny", offsetof(struct policy, seccomp.deny) },
};

static void tell_rules(struct json_object *view, const struct policy *policy)
{
	for (size_t i = 0; i < ARRAY_LEN(told_lists); i++) {
		const struct rules *rules =
			(const void *)((const char *)policy + told_lists[i].offset);
		struct json_object *list = json_object_new_object();

		rules_each(rule, rules)
			json_add_int(list, rule->value, rule->layer);
		json_object_object_add(view, told_lists[i].key, list);
	}
	json_add_bool(view, "ceiling", policy->net.has_allow_ceiling);
	json_add_bool(view, "clear", policy->env.mode == ENV_CLEAR);
	json_add_int(view, "seccomp", policy->seccomp.profile);
}

void view_to_policy(struct policy *policy, struct json_object *view)
{
	const char *mode = json_get_str(view, "network");

	for (size_t i = 0; i < ARRAY_LEN(told_lists); i++) {
		struct json_object *list = json_get(view, told_lists[i].key, json_type_object);

		if (!list)
			continue;
		json_object_object_foreach(list, value, layer)
			rules_add((struct rules *)((char *)policy + told_lists[i].offset), value,
				  (unsigned int)json_object_get_int(layer) % (LAYER_ENFORCE + 1),
				  told_lists[i].key);
	}
	for (enum net_mode each = NET_PROXY; mode && each <= NET_HOST; each++)
		if (streq(mode, view_net_mode(each)))
			policy->net.mode = each;
	policy->net.has_allow_ceiling = json_get_bool(view, "ceiling");
	policy->env.mode = json_get_bool(view, "clear") ? ENV_CLEAR : ENV_FILTER;
	policy->seccomp.profile = (uint64_t)json_get_int(view, "seccomp", 0) % (SECCOMP_NESTED + 1);
	policy->project = xstrdup(json_get_str(view, "project"));
}

void view_add(struct plan *plan, const struct policy *policy)
{
	auto_json struct json_object *view = describe(plan, policy, true);
	struct plan_mount *file = plan_add(plan, MOUNT_FILE, INSIDE_DIR "/" VIEW_FILE, "sjail");

	tell_rules(view, policy);
	file->mode = 0444;
	buf_add_str(&file->data, json_text(view));
}

void view_format_summary(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	static const char *const networks[] = {
		[NET_PROXY] = "only allowed hosts can be reached",
		[NET_NONE] = "there is no network",
		[NET_CLUSTER] = "only allowed hosts and your jobs' nodes can be reached",
		[NET_HOST] = "the whole network is open",
	};
	size_t count = 0;

	buf_add_str(out, "can write ");
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];

		if (!plan_shows_host(mount) || !streq(view_access(mount), "rw") ||
		    !told_inside(mount))
			continue;
		buf_add_str(out, count++ ? ", " : "");
		text_escape(out, streq(mount->dest, policy->real_project) ? policy->project :
									    mount->dest);
	}
	buf_addf(out, "%s; your home is %s; %s", count ? "" : "nothing",
		 streq(view_home_mode(plan, policy), "read") ? "readable" : "hidden",
		 networks[policy->net.mode]);
	for (size_t i = 0; i < plan->mount_count; i++) {
		if (plan->mounts[i].flags & MOUNT_INCOMPLETE) {
			buf_add_str(out, "; ");
			text_escape(out, plan->mounts[i].why);
		}
	}
}
