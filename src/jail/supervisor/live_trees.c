/*
 * Runs outside, in the grant follower. A tree is replaced whole, by the steps that a new start
 * would take there. Nothing that hides or protects is ever detached or covered: a process that is
 * within it would be left with the bare files.
 */
#include "jail/supervisor/live_trees.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/additive.h"
#include "jail/backend/backend.h"
#include "jail/backend/graft.h"
#include "jail/backend/nfs_race.h"
#include "plan/granted_trees.h"
#include "plan/recipe/recipe.h"
#include "policy/audit.h"
#include "policy/path_trust.h"

/* What a start would make now. */
struct wanted {
	struct policy policy;
	struct plan plan;
};

static const char *top_of(const struct live_tree *tree)
{
	return tree->steps->mounts->dest;
}

static bool is_mount(const struct plan_mount *step)
{
	return step->kind != MOUNT_DIR && step->kind != MOUNT_SYMLINK;
}

static const char *access_at(const struct plan *plan, const char *path)
{
	const struct plan_mount *step = plan_mount_at(plan, path);

	if (!plan_shows_host(step))
		return "none";
	return step->flags & MOUNT_WRITABLE ? "rw" : "ro";
}

static struct json_object *list_grants(const struct policy *policy)
{
	struct json_object *grants = json_object_new_object();

	rules_each(rule, &policy->fs.ro)
		if (rule->layer == LAYER_GRANT)
			json_add_str(grants, rule_path(rule), "ro");
	rules_each(rule, &policy->fs.rw)
		if (rule->layer == LAYER_GRANT)
			json_add_str(grants, rule_path(rule), "rw");
	return grants;
}

/* The steps of @plan from @top down, as a backend takes them. */
static struct plan *cut_out(const struct plan *plan, const struct plan_mount *top)
{
	struct plan *built = xcalloc(1, sizeof(*built)), part = { 0 };

	for (const struct plan_mount *step = top; step < plan->mounts + plan->mount_count; step++)
		if (path_within(step->dest, top->dest))
			*ARRAY_PUSH(part.mounts, part.mount_count) = *step;
	additive_build(built, &part);
	free(part.mounts);
	return built;
}

static const struct live_tree *tree_around(const struct live_trees *trees, const char *path)
{
	for (size_t i = 0; i < trees->n; i++)
		if (path_within(path, top_of(&trees->v[i])))
			return &trees->v[i];
	return NULL;
}

void live_trees_init(struct live_trees *trees, const struct jail *jail)
{
	const struct plan *plan = jail->spec->plan;

	*trees = (struct live_trees){ .jail = jail, .held = list_grants(jail->spec->policy) };
	rules_each(rule, &jail->spec->policy->fs.rw)
		strv_push(&trees->swept, rule_path(rule));
	for (const struct plan_mount *step = plan->mounts; step < plan->mounts + plan->mount_count;
	     step++)
		if (step->layer == LAYER_GRANT && plan_shows_host(step) &&
		    !tree_around(trees, step->dest))
			ARRAY_PUSH(trees->v, trees->n)->steps = cut_out(plan, step);
}

/* Does @step take something away from the host's tree that @holder shows? */
static bool restricts(const struct plan_mount *step, const struct plan_mount *holder)
{
	return is_mount(step) && plan_shows_host(holder) &&
	       (!plan_shows_host(step) || (holder->flags & ~step->flags & MOUNT_WRITABLE));
}

static int check_replaceable(const struct plan *plan, const char *path, const char *project,
			     struct err *err)
{
	if (path_within(project, path))
		return err_set(err, "it holds the project");
	for (const struct plan_mount *step = plan->mounts; step < plan->mounts + plan->mount_count;
	     step++) {
		if (!path_within(step->dest, path))
			continue;
		if (restricts(step, step_holder(plan, step)))
			return err_set(err, "%s is hidden or protected, and must stay so",
				       step->dest);
		if ((step->flags & MOUNT_WRITABLE) && !plan_shows_host(step))
			return err_set(err, "the jail has its own %s", step->dest);
	}
	return 0;
}

static struct graft_site site_of(const struct live_trees *trees)
{
	const struct jail *jail = trees->jail;

	return (struct graft_site){ &jail->built, jail->spec->policy, lost_mounts_namespace(jail) };
}

static int remove_tree(struct live_trees *trees, struct live_tree *tree, struct err *err)
{
	const struct graft_site site = site_of(trees);
	const struct lost_mounts *watcher = tree->watcher ?: trees->jail->lost;
	int result;

	lost_mounts_excuse(watcher, top_of(tree), true);
	result = graft_remove(&site, tree->steps, err);
	if (result < 0) {
		lost_mounts_excuse(watcher, top_of(tree), false);
		return -1;
	}
	lost_mounts_cancel(tree->watcher);
	plan_free(tree->steps);
	free(tree->steps);
	*tree = trees->v[--trees->n];
	return 0;
}

static int add_tree(struct live_trees *trees, const struct wanted *wanted,
		    const struct plan_mount *top, struct err *err)
{
	const struct graft_site site = site_of(trees);
	struct plan *steps = cut_out(&wanted->plan, top);
	struct live_tree *tree;

	if (nfs_race_check(steps, site.policy, err) < 0 || graft_add(&site, steps, err) < 0) {
		plan_free(steps);
		free(steps);
		return -1;
	}
	tree = ARRAY_PUSH(trees->v, trees->n);
	*tree = (struct live_tree){ steps, lost_mounts_watch_more(trees->jail, steps) };
	return 0;
}

static int check_change(const struct live_trees *trees, const struct wanted *wanted,
			const char *path, struct err *err)
{
	const struct jail *jail = trees->jail;
	const struct plan_mount *top = plan_mount_at(&wanted->plan, path);
	const char *project = jail->spec->policy->real_project;
	auto_free char *parent = path_parent(path);

	if (!jail->backend->own_root)
		return err_set(err, "the %s backend cannot change the paths of a running jail",
			       jail->backend->name);
	if (top && streq(top->dest, path) && restricts(top, plan_mount_at(&jail->built, parent)))
		return err_set(err, "the tree around it allows more");
	for (size_t i = 0; i < trees->n; i++)
		if (path_within(top_of(&trees->v[i]), path) &&
		    check_replaceable(trees->v[i].steps, path, project, err) < 0)
			return -1;
	return check_replaceable(&jail->built, path, project, err);
}

static bool is_so_already(const struct live_trees *trees, const char *path, const char *access)
{
	const struct live_tree *around = tree_around(trees, path);

	/* A directory that was rebuilt from its entries looks like none. */
	if (around)
		return !streq(access, "none") && streq(access, access_at(around->steps, path));
	if (lost_mounts_excused(trees->jail->lost, path))
		return false;
	return streq(access, access_at(trees->jail->spec->plan, path));
}

static int change(struct live_trees *trees, const struct wanted *wanted, const char *granted,
		  struct err *err)
{
	const struct live_tree *around = tree_around(trees, granted);
	auto_free char *path = xstrdup(around ? top_of(around) : granted);
	const struct plan *plan = &wanted->plan;

	if (is_so_already(trees, granted, access_at(plan, granted)))
		return 0;
	if (check_change(trees, wanted, path, err) < 0)
		return -1;
	for (size_t i = trees->n; i-- > 0;)
		if (path_within(top_of(&trees->v[i]), path) &&
		    remove_tree(trees, &trees->v[i], err) < 0)
			return -1;
	for (const struct plan_mount *step = plan->mounts; step < plan->mounts + plan->mount_count;
	     step++)
		if (plan_shows_host(step) && path_within(step->dest, path) &&
		    !tree_around(trees, step->dest) && add_tree(trees, wanted, step, err) < 0)
			return -1;
	return 0;
}

/* So that a path works as it was spelled. One that cannot be made takes nothing from the tree. */
static void add_links(const struct live_trees *trees, const struct plan *plan)
{
	const struct graft_site site = site_of(trees);
	struct err ignored;

	for (size_t i = 0; i < plan->mount_count; i++) {
		bool needed = plan->mounts[i].kind == MOUNT_SYMLINK;

		for (size_t j = 0; needed && j < site.built->mount_count; j++)
			needed = !streq(site.built->mounts[j].dest, plan->mounts[i].dest);
		if (needed && !tree_around(trees, plan->mounts[i].dest))
			(void)graft_add(
				&site,
				&(struct plan){ .mounts = &plan->mounts[i], .mount_count = 1 },
				&ignored);
	}
}

/* It must know what exists before the jail can write there. The policy and plan stay for it. */
static void watch_for_new_files(struct live_trees *trees, struct wanted *wanted)
{
	struct jail_spec spec = *trees->jail->spec;

	rules_each(rule, &wanted->policy.fs.rw)
		strv_push(&trees->swept, rule_path(rule));
	spec.policy = &wanted->policy;
	spec.plan = &wanted->plan;
	aside_watcher_start(ARRAY_PUSH(trees->asides, trees->aside_count), &spec, NULL);
}

static void record(const struct live_trees *trees, const char *path, const char *access,
		   const char *problem)
{
	const struct jail_spec *spec = trees->jail->spec;
	auto_json struct json_object *fields = json_object_new_object();
	struct err ignored;

	json_add_text(fields, "path", path);
	json_add_str(fields, "access", access);
	json_add_text(fields, "problem", problem);
	json_add_text(fields, "job", env_get(spec->helper_env, "SLURM_JOB_ID"));
	(void)audit_write_anyway(spec->policy, "grant-applied", fields, &ignored);
}

static void follow(struct live_trees *trees, const struct wanted *wanted, const char *path,
		   const char *access, struct json_object *problems)
{
	const char *held = json_get_str(trees->held, path);
	bool narrows = held && (!access || streq(access, "ro"));
	auto_free char *text = NULL;
	struct err err;

	if (change(trees, wanted, path, &err) < 0)
		text = xasprintf("%s: %s",
				 !narrows	   ? "does not get it" :
				 streq(held, "rw") ? "can still read and write it" :
						     "can still read it",
				 err.cause);
	else if (access && streq(access, "rw") && !streq(access_at(&wanted->plan, path), "rw"))
		text = xstrdup("cannot write it: a flag or a rule of its start is stronger");
	else if (access && streq(access_at(&wanted->plan, path), "none"))
		text = xstrdup("does not get it: a flag or a rule of its start hides it");
	if (text) {
		json_add_text(problems, path, text);
		return;
	}
	record(trees, path, access ?: "none", NULL);
	if (access)
		json_add_str(trees->held, path, access);
	else
		json_object_object_del(trees->held, path);
}

static void list_differing(struct strv *paths, struct json_object *these, struct json_object *those)
{
	json_object_object_foreach(these, path, access)
		if (!streq(json_as_str(access), json_get_str(those, path) ?: "") &&
		    !strv_has(paths, path))
			strv_push(paths, path);
}

static void wanted_release(struct wanted **wanted)
{
	if (!*wanted)
		return;
	policy_free(&(*wanted)->policy);
	plan_free(&(*wanted)->plan);
	free(*wanted);
}

static int update(struct live_trees *trees, struct json_object *problems, struct err *err)
{
	struct wanted *wanted = xcalloc(1, sizeof(*wanted));
	__attribute__((cleanup(wanted_release))) struct wanted *owned = wanted;
	const struct jail_spec *spec = trees->jail->spec;
	auto_json struct json_object *refused = json_object_new_object(), *grants = NULL;
	int found = granted_trees_refresh(&wanted->policy, spec->policy, true, refused, err);
	const struct policy *policy = found ? &wanted->policy : spec->policy;
	auto_strv struct strv paths = { 0 };

	if (found < 0)
		return -1;
	json_object_object_foreach(refused, name, why) {
		auto_free char *text = xasprintf("does not get it: %s", json_as_str(why));

		json_add_str(problems, name, text);
	}
	grants = list_grants(policy);
	list_differing(&paths, trees->held, grants);
	list_differing(&paths, grants, trees->held);
	if (paths.n && plan_begin(&wanted->plan, policy, spec->in_job ? NULL : spec->outside_env,
				  spec->in_job ? &(struct plan_job){ 0 } : NULL, err) < 0)
		return -1;
	strv_each(path, &paths) {
		const char *access = json_get_str(grants, *path);

		if (access && streq(access, "rw") && trees->jail->backend->own_root &&
		    !strv_has(&trees->swept, *path)) {
			watch_for_new_files(trees, wanted);
			owned = NULL;
		}
		follow(trees, wanted, *path, access, problems);
	}
	if (paths.n && trees->jail->backend->own_root)
		add_links(trees, &wanted->plan);
	return 0;
}

struct json_object *live_trees_update(struct live_trees *trees)
{
	struct json_object *problems = json_object_new_object();
	struct err err;

	if (update(trees, problems, &err) < 0) {
		err_prefix(&err, "keeps the paths that it has");
		json_add_text(problems, "", err.cause);
	}
	json_object_object_foreach(problems, path, text)
		if (!streq(json_as_str(text), json_get_str(trees->told, path) ?: ""))
			record(trees, path, NULL, json_as_str(text));
	json_object_put(trees->told);
	return trees->told = problems;
}

void live_trees_finish(struct live_trees *trees)
{
	for (size_t i = 0; i < trees->n; i++)
		lost_mounts_finish(&(struct jail){ .lost = trees->v[i].watcher });
	for (size_t i = 0; i < trees->aside_count; i++)
		aside_watcher_finish(&trees->asides[i]);
}
