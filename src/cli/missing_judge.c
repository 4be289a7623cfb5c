/*
 * Runs outside the jail, and decides whether a place that something names may be offered. A jail
 * may have chosen the name, so this only narrows what the user is asked; it never maps.
 */
#include <limits.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/missing.h"
#include "plan/discover.h"
#include "plan/jail_times.h"
#include "plan/named_paths.h"
#include "plan/secrets.h"
#include "policy/path_trust.h"

#define SMALL_FILE_MAX (64U << 10)
#define SECRETS "it may hold secrets"

struct glance {
	const struct lacks *lacks;
	bool *partial;
};

/* A start waits for no filesystem, and mounts none, on account of a name that it does not map. */
static bool is_near(const char *path, const void *context)
{
	const struct glance *glance = context;
	const struct policy *policy = glance->lacks->policy;
	const char *const trees[] = { policy->home, policy->real_home, policy->real_project };

	for (size_t i = 0; i < ARRAY_LEN(trees); i++)
		if (path_within(path, trees[i]) || path_within(trees[i], path))
			return true;
	if (!strchr(path + 1, '/') || plan_shows_host(plan_mount_at(glance->lacks->plan, path)))
		return true;
	*glance->partial = true;
	return false;
}

static bool is_temporary(const char *path)
{
	return path_within(path, "/tmp") || path_within(path, "/var/tmp");
}

static bool has_dot_name_in_home(const struct policy *policy, const char *path)
{
	return path_within(path, policy->real_home) &&
	       starts_with(path + strlen(policy->real_home), "/.");
}

/* The jail has its own, or a rule keeps it out. */
static bool is_meant(const struct lacks *lacks, const struct lack *lack)
{
	const struct policy *policy = lacks->policy;
	const struct plan_mount *mount = plan_mount_at(lacks->plan, lack->real);

	rules_each(rule, &policy->fs.hide)
		if (rule_holds(rule, lack->real))
			return true;
	rules_each(rule, &policy->fs.copy)
		if (rule_holds(rule, lack->real))
			return true;
	if (path_within(lack->real, "/dev") || path_within(lack->real, "/proc") ||
	    path_within(lack->real, "/run") ||
	    (mount && !plan_shows_host(mount) && !(mount->flags & MOUNT_WRITABLE) &&
	     !(mount->flags & MOUNT_AUTOMOUNTS)))
		return true;
	if (lack->kind == LACK_LINK)
		return false;
	return is_temporary(lack->real) || path_within(policy->real_home, lack->real) ||
	       (starts_with(lack->named_by, "XDG_") && has_dot_name_in_home(policy, lack->real));
}

static bool holds_secret_text(const char *path)
{
	auto_buf struct buf text = { 0 };
	auto_strv struct strv words = { 0 };

	if (resolve_read(path, &text, SMALL_FILE_MAX) < 0)
		return false;
	strv_split(&words, buf_str(&text), " \t\r\n;");
	for (size_t i = 0; i < words.n; i++) {
		auto_free char *name = env_name(words.v[i]);

		if ((words.v[i][strlen(name)] || (i && streq(words.v[i - 1], "setenv"))) &&
		    secret_name(name))
			return true;
	}
	return secret_value(buf_str(&text));
}

/* By its name alone. */
static const char *refuse_name(const struct policy *policy, const struct lack *lack)
{
	auto_free char *closed = xasprintf("%s/", lack->real);

	if (path_within(policy->real_home, lack->real))
		return "it holds your home";
	if (plan_never_shows(policy, lack->real))
		return "no jail may see it";
	if (path_within(policy->state_dir, lack->real))
		return "it holds sjail's state; add a directory in it with sjail --grant-rw DIR";
	if (is_temporary(lack->real))
		return "the jail has its own temporary directory";
	for (const char *const *store = secret_stores; *store; store++) {
		auto_free char *part = xasprintf("/%s/", *store);

		if (strstr(closed, part))
			return SECRETS;
	}
	return secret_name(path_base(lack->real)) ? SECRETS : NULL;
}

static const char *refuse_place(const struct lacks *lacks, const struct lack *lack)
{
	const struct policy *policy = lacks->policy;
	auto_resolved struct resolved found = { 0 };

	if (resolve_path(lack->real, &found) < 0)
		return "it cannot be examined";
	if (discover_too_wide(policy, &found))
		return "it is everybody's, or special, or on the way to secrets";
	if (lack->hostile && has_dot_name_in_home(policy, lack->real) &&
	    !is_installation(lack->real))
		return SECRETS;
	if (S_ISREG(found.st.st_mode) && holds_secret_text(lack->real))
		return SECRETS;
	if (!lack->spelling && plan_leads_to_host(lacks->plan, lack->real))
		return "it is mapped, but a link on the way cannot be trusted; name it directly";
	return NULL;
}

/* One program or script is of no use without the installation around it. */
static void widen_to_installation(const struct policy *policy, struct lack *lack)
{
	auto_free char *dir = xstrdup(lack->real);

	for (int up = 0; up < 3 && !path_within(policy->real_home, dir); up++) {
		const char *rest;

		str_replace(&dir, path_parent(dir));
		if (!is_installation(dir) || policy_jail_wrote(policy, dir))
			continue;
		rest = lack->real + strlen(dir);
		if (lack->spelling && ends_with(lack->spelling, rest))
			lack->spelling[strlen(lack->spelling) - strlen(rest)] = '\0';
		else
			str_replace(&lack->spelling, NULL);
		str_replace(&lack->real, take_ptr(&dir));
		return;
	}
}

static void complete(const struct lacks *lacks, struct lack *lack)
{
	const struct policy *policy = lacks->policy;
	auto_resolved struct resolved found = { 0 };

	lack->spelling = path_past_planted(policy, lack->path);
	/* This also leaves out a colleague's link, which could be turned later. */
	if (!discover_resolve(policy, lack->spelling, &found) || !streq(found.real, lack->real))
		str_replace(&lack->spelling, NULL);
	for (size_t i = 0; i < found.link_count; i++)
		if (found.links[i].owner != policy->uid && !id_is_system(found.links[i].owner))
			str_replace(&lack->spelling, NULL);
	if (lack->kind >= LACK_SETTING)
		widen_to_installation(policy, lack);
	lack->refusal = refuse_name(policy, lack) ?: refuse_place(lacks, lack);
}

bool lack_examine(const struct lacks *lacks, struct lack *lack)
{
	const struct policy *policy = lacks->policy;
	bool partial = false;
	const struct glance glance = { lacks, &partial };
	auto_link_walk struct link_walk walk = { .context = &glance };
	auto_free char *key = NULL;

	if (lack->kind != LACK_DROPPED && plan_leads_to_host(lacks->plan, lack->path))
		return false;
	/* The user's shell looks up what its own files name at every login. */
	if (lacks->news && (lack->kind != LACK_SETTING || lack->hostile))
		walk.may_look_up = is_near;
	if (link_walk(&walk, lack->path) < 0 || (walk.missing && lack->kind != LACK_DROPPED))
		return false;
	lack->real = take_ptr(&walk.real);
	if (is_meant(lacks, lack))
		return false;
	key = xasprintf("lacks %s %s", lack->named_by, lack->real);
	if (lacks->news && !told_add(lacks->news, key))
		return false;
	lack->refusal = walk.missing ? "it does not exist yet" : refuse_name(policy, lack);
	if (!lack->refusal && !partial)
		complete(lacks, lack);
	if (lack->hostile && !lacks->news && jail_times_cover(policy, LLONG_MAX, lack->named_by))
		lack->caution = "a jail may have chosen this";
	else if (lack->kind == LACK_DROPPED && lack->writable)
		lack->caution = "programs outside run or trust what is kept there";
	return true;
}
