/* Puts the agent's files into the jail's home. Nothing here ever writes to the user's own. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/agent/agent.h"
#include "plan/agent/settings.h"
#include "plan/discover.h"
#include "plan/home.h"
#include "policy/profile.h"

#define STAMP_VERSION 1
#define WHY_STATE "the agent's state, until the jail ends"

/* Is @dest in storage that is the jail's own? */
static bool is_ours(const struct plan *plan, const char *dest)
{
	const struct plan_mount *place = plan_mount_at(plan, dest);

	return plan_is_private_home(plan, place) ||
	       (place && place->kind == MOUNT_TMPFS && (place->flags & MOUNT_WRITABLE));
}

/* Where the profile's @path is inside. In the real home, that is where its links lead. */
static char *find_dest(const struct draft *draft, const char *path)
{
	struct json_object *item;

	for (size_t i = 0; (item = profile_item(draft->policy->agent.section, "state", i)); i++) {
		const char *state = json_as_str(item);
		auto_free char *dir = profile_dest(draft->policy, state);
		auto_resolved struct resolved found = { 0 };

		if (draft->policy->fs.home == HOME_READ && path_within(path, state) &&
		    discover_resolve(draft->policy, dir, &found))
			return xasprintf("%s%s", found.real, path + strlen(state));
	}
	return profile_dest(draft->policy, path);
}

/* The real home is read-only, so each directory of state that is there gets an empty one on top. */
static void add_empty_state(struct draft *draft, const char *path)
{
	auto_free char *dest = find_dest(draft, path);
	const struct plan_mount *place = plan_mount_at(draft->plan, dest);
	struct plan_mount *mount;
	struct stat st;

	if (resolve_exact(dest, &st) < 0 || !S_ISDIR(st.st_mode) ||
	    plan_can_write(draft->plan, dest) ||
	    (place && place->kind == MOUNT_HIDE && !streq(place->dest, dest)))
		return;
	mount = draft_put(draft, MOUNT_TMPFS, dest, WHY_STATE);
	mount->flags = MOUNT_WRITABLE;
	mount->mode = 0700;
	mount->layer = LAYER_PROFILE;
}

/* A tree is shown at its canonical path. If the agent looks for it elsewhere, a link leads there.
 */
static void link_tree(struct draft *draft, const char *path)
{
	auto_free char *source = profile_source(draft->policy, path);
	auto_free char *dest = find_dest(draft, path);
	auto_resolved struct resolved found = { 0 };

	if (discover_resolve(draft->policy, source, &found) && !streq(found.real, dest) &&
	    plan_shows_host(plan_mount_at(draft->plan, found.real)) && is_ours(draft->plan, dest))
		draft_symlink(draft, dest, found.real, "your files for the agent");
}

static void put_file(struct draft *draft, const char *dest, const struct buf *text, bool writable,
		     const char *why)
{
	struct plan_mount *file = draft_put(draft, MOUNT_FILE, dest, why);

	file->flags = writable ? MOUNT_WRITABLE : 0;
	file->mode = writable ? 0600 : 0444;
	file->layer = LAYER_PROFILE;
	buf_add(&file->data, buf_str(text), text->len);
}

/* For a home that is not kept. In the real one, the copy hides the original and its secrets. */
static void add_settings(struct draft *draft, struct json_object *entry)
{
	const char *path = json_get_str(entry, "path");
	const struct rule *rule = settings_rule(draft->policy, path);
	auto_free char *dest = find_dest(draft, path);
	auto_buf struct buf text = { 0 };
	const struct plan_mount *place;
	struct err ignored;
	bool whole;

	if (!rule || draft->policy->fs.home == HOME_PRIVATE)
		return;
	whole = settings_read(draft->policy, rule, entry, &text, &ignored) == 0;
	if (!whole)
		buf_free(&text);
	if (whole && is_ours(draft->plan, dest))
		put_file(draft, dest, &text, true, AGENT_WHY_SETTINGS);
	place = plan_mount_at(draft->plan, rule->real);
	if (draft->policy->fs.home == HOME_READ && place &&
	    (plan_shows_host(place) ||
	     (place->kind == MOUNT_HIDE && streq(place->dest, rule->real))))
		put_file(draft, rule->real, &text, false, AGENT_WHY_SETTINGS);
}

/* A mount rather than a copy: jails of one project share a home, but not a policy. */
static void add_instructions(struct draft *draft, const struct buf *note)
{
	struct json_object *section = draft->policy->agent.section;
	struct json_object *item = profile_item(section, "instructions", 0);
	auto_free char *dest = item ? find_dest(draft, json_as_str(item)) : NULL;
	auto_buf struct buf text = { 0 };
	const struct rule *rule = NULL;
	struct err ignored;

	if (!dest || !is_ours(draft->plan, dest))
		return;
	for (size_t i = 0; !rule && (item = profile_item(section, "instructions", i)); i++)
		rule = settings_rule(draft->policy, json_as_str(item));
	if (rule && settings_read(draft->policy, rule, NULL, &text, &ignored) == 0)
		buf_add_char(&text, '\n');
	buf_add_str(&text, buf_str(note));
	put_file(draft, dest, &text, false, "your instructions, and a note on the jail");
}

void draft_agent(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	struct json_object *section = policy->agent.section, *item;
	auto_buf struct buf note = { 0 };

	if (!policy->agent.name)
		return;
	for (size_t i = 0; (item = profile_item(section, "state", i)); i++)
		if (policy->fs.home == HOME_READ)
			add_empty_state(draft, json_as_str(item));
	for (size_t i = 0; (item = profile_item(section, "install", i)); i++)
		link_tree(draft, json_as_str(item));
	for (size_t i = 0; (item = profile_item(section, "show", i)); i++)
		link_tree(draft, json_as_str(item));
	for (size_t i = 0; (item = profile_item(section, "settings", i)); i++)
		add_settings(draft, item);
	agent_note(&note, draft->plan, policy);
	put_file(draft, AGENT_NOTE, &note, false, "a note on the jail");
	add_instructions(draft, &note);
}

/* Where the last copy of @path is recorded, out of the jail's reach. */
static char *stamp_path(const struct policy *policy, const char *path, struct err *err)
{
	auto_free char *dir = policy_state_subdir(policy, "agent", err);
	auto_free char *name = xstrdup(path + strlen("~/"));

	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '%';
	return dir ? path_join(dir, name) : NULL;
}

static bool holds(const char *path, const struct buf *data)
{
	auto_buf struct buf old = { 0 };

	return file_read(AT_FDCWD, path, &old, data->len) == 0 && streq(buf_str(&old), data->data);
}

static int write_copy(const struct policy *policy, struct json_object *entry, int dir, bool there,
		      struct buf *text)
{
	const char *name = path_base(json_get_str(entry, "path"));

	/* The rest of such a file is the agent's own state. */
	if (there && json_get(entry, "keep", json_type_array)) {
		auto_fd int fd = file_open_nolinks(dir, name, O_RDONLY | O_NONBLOCK, 0);
		auto_buf struct buf old = { 0 };

		if (fd >= 0 && buf_read_all(&old, fd, PROFILE_FILE_BYTES_MAX) == 0)
			settings_overlay(policy, entry, text, &old);
	}
	return file_replace(dir, name, buf_str(text), text->len, 0600);
}

/*
 * What the agent changes in a copy lasts until the original changes, or the prompts are switched:
 * an agent that ran without them must not decide which it gets later.
 */
static int update_copy(const struct plan *plan, const struct policy *policy,
		       struct json_object *entry, struct buf *text, struct err *err)
{
	const char *path = json_get_str(entry, "path");
	auto_free char *record = stamp_path(policy, path, err);
	auto_buf struct buf stamp = { 0 };
	auto_fd int dir = -1;
	bool there = false;

	if (!record)
		return -1;
	buf_addf(&stamp, "%d %d\n%s", STAMP_VERSION, policy->agent.skip_permissions, buf_str(text));
	dir = home_make_room(plan, path + strlen("~/"), &there);
	if (dir >= 0 && there && holds(record, &stamp))
		return 0;
	if (dir >= 0 && write_copy(policy, entry, dir, there, text) == 0 &&
	    file_replace(AT_FDCWD, record, stamp.data, stamp.len, 0600) == 0)
		return 0;
	err_errno(err, "cannot copy %s into the private home", path);
	return err_remedy(err, "check your quota, or start afresh with sjail --remove-home");
}

/* The copy of a file that has since been removed or hidden goes too. */
static int remove_copy(const struct plan *plan, const struct policy *policy,
		       struct json_object *entry, struct err *err)
{
	const char *path = json_get_str(entry, "path");
	auto_free char *record = stamp_path(policy, path, err);
	auto_fd int dir = -1;
	bool there = false;

	if (!record || access(record, F_OK) < 0)
		return record ? 0 : -1;
	dir = home_make_room(plan, path + strlen("~/"), &there);
	if (dir < 0 || file_remove_tree(dir, path_base(path)) < 0 ||
	    file_remove_tree(AT_FDCWD, record) < 0)
		return err_errno(err, "cannot remove %s from the private home", path);
	return 0;
}

int agent_prepare(const struct plan *plan, const struct policy *policy, struct buf *warnings,
		  struct err *err)
{
	struct json_object *entry;

	for (size_t i = 0; (entry = profile_item(policy->agent.section, "settings", i)); i++) {
		const struct rule *rule = settings_rule(policy, json_get_str(entry, "path"));
		auto_free char *dest = profile_dest(policy, json_get_str(entry, "path"));
		auto_buf struct buf text = { 0 };
		struct err fault;

		if (rule && settings_read(policy, rule, entry, &text, &fault) < 0) {
			buf_add_str(warnings, "sjail: warning: not copied for the agent: ");
			text_escape(warnings, fault.cause);
			buf_add_char(warnings, '\n');
		} else if (plan_is_private_home(plan, plan_mount_at(plan, dest)) &&
			   (rule ? update_copy(plan, policy, entry, &text, err) :
				   remove_copy(plan, policy, entry, err)) < 0) {
			return -1;
		}
	}
	return 0;
}
