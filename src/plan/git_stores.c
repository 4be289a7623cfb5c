/* Runs outside. Mapping the store that a project points to; store.c decides whether it may be. */
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/repo.h"
#include "plan/store.h"

static bool map_store(struct policy *policy, const char *real, const char *spelled)
{
	auto_resolved struct resolved found = { 0 };

	if (policy_jail_writes(policy, real))
		return true;
	if (resolve_exact(real, &found.st) < 0 || !store_is_trusted(policy, real))
		return false;
	found.real = xstrdup(real);
	if (discover_too_wide(policy, &found))
		return false;
	policy_add_found(&policy->fs.rw, spelled, real, "the project's repository");
	return true;
}

/* The store by the spelling that the pointer uses, so that the pointer works inside. */
static char *spell_store(const struct store *store)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *spelled = path_clean(store->spelled);
	const char *tail = store->own + strlen(store->shared);

	if (ends_with(spelled, tail))
		spelled[strlen(spelled) - strlen(tail)] = '\0';
	if (resolve_path(spelled, &found) == 0 && streq(found.real, store->shared))
		return take_ptr(&spelled);
	return xstrdup(store->shared);
}

static bool map_if_pointing_back(struct policy *policy, const struct store *store)
{
	auto_free char *spelled = store->points_back ? spell_store(store) : NULL;

	return spelled && map_store(policy, store->shared, spelled);
}

void repo_map_stores(struct policy *policy, const struct store *git, const struct store *jj)
{
	map_if_pointing_back(policy, git);
	if (map_if_pointing_back(policy, jj)) {
		auto_free char *gitdir = store_git_of_jj(jj->shared);

		if (gitdir)
			map_store(policy, gitdir, gitdir);
	}
}

static void report_store(struct buf *out, const struct store *store, const char *name,
			 const struct plan *plan)
{
	if (!store->spelled || (store->own && plan_shows_host(plan_mount_at(plan, store->own))))
		return;
	buf_addf(out, "sjail: %s points to ", name);
	text_escape(out, store->spelled);
	buf_add_str(
		out,
		store->points_back ?
			", which is not mapped: policy leaves it out, or a jail could have made "
			"both ends\n" :
			", which is not mapped: it is not a repository that points back here\n");
	buf_add_str(out, "  fix: if you set this up yourself, name the repository with --rw");
	buf_add_str(out, store->points_back ? ", or run sjail --trust ." : "");
	buf_add_str(out,
		    "; the jail can then change that repository, which you use outside the jail\n");
}

void repo_report_unmapped(struct buf *out, const struct policy *policy, const struct plan *plan)
{
	auto_store struct store git = { 0 };
	auto_store struct store jj = { 0 };

	store_find_git(&git, policy);
	store_find_jj(&jj, policy);
	report_store(out, &git, ".git", plan);
	report_store(out, &jj, ".jj/repo", plan);
}
