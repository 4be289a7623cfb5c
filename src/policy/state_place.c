/*
 * State holds grants, budgets and the ledger, so it never lies in a tree that a jail can write. A
 * cover would not do: a lost mount opens it, and the jobs of an earlier policy have none.
 */
#include "policy/state_place.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/state.h"

#define SUGGESTED_NAME ".sjail"

bool walk_reaches(const struct walk *walk, const char *tree)
{
	strv_each(stop, &walk->stops)
		if (path_within(*stop, tree))
			return true;
	return path_within(tree, walk->real);
}

static bool is_own_space(const struct policy *policy, const char *path)
{
	struct stat st;

	return !path_within(path, policy->real_home) && lstat(path, &st) == 0 &&
	       S_ISDIR(st.st_mode) && st.st_uid == policy->uid;
}

char *state_suggest_dir(const struct policy *policy)
{
	auto_free char *scratch = path_join("/scratch", policy->user);
	auto_free char *at = path_parent(policy->real_project ? policy->real_project : "/");
	auto_free char *top = NULL;

	for (; strlen(at) > 1; str_replace(&at, path_parent(at)))
		if (is_own_space(policy, at))
			str_replace(&top, xstrdup(at));
	if (!top && is_own_space(policy, scratch))
		top = take_ptr(&scratch);
	return top ? path_join(top, SUGGESTED_NAME) : NULL;
}

int state_advise_move(const struct policy *policy, struct err *err)
{
	auto_free char *place = state_suggest_dir(policy);

	if (place && streq(place, policy->state_dir))
		return err_remedy(err, "free some space there, or set state_dir to another "
				       "directory that this host and the nodes can write");
	return err_remedy(err,
			  "keep sjail's state where the nodes can write and jobs may start: put "
			  "\"state_dir\": \"%s\" in %s (or the site's policy.json), and start "
			  "sjail again%s",
			  place ? place : "/scratch/$USER/" SUGGESTED_NAME, policy->user_config,
			  place && policy_jail_writes(policy, place) ?
				  "; filesystem.rw must then name only directories beside it" :
				  "");
}

static int check_tree(const char *tree, const char *name, const struct walk *state, struct err *err)
{
	if (!walk_reaches(state, tree))
		return 0;
	err_set(err, "%s cannot be writable: the jail could change sjail's state (%s)", name,
		state->real);
	if (path_within(tree, state->real))
		return err_remedy(err, "work in a directory outside %s", state->real);
	return err_remedy(err,
			  "in place of %s, name directories beside the state, such as %s/work; "
			  "or set state_dir outside it",
			  tree, tree);
}

static int check_state(const struct policy *policy, const char *state_dir, struct err *err)
{
	auto_walk struct walk walk = { 0 };

	if (walk_path(&walk, state_dir, err) < 0)
		return err_prefix(err, "sjail's state");
	rules_each(rule, &policy->fs.rw) {
		auto_free char *name = xasprintf("%s (from %s)", rule->value, rule->origin);

		if (check_tree(rule_path(rule), name, &walk, err) < 0)
			return -1;
	}
	if (policy->fs.host_tmp && check_tree("/tmp", "/tmp (filesystem.host_tmp)", &walk, err) < 0)
		return err_remedy(err, "set state_dir outside /tmp");
	if (!policy->real_project)
		return 0;
	if (check_tree(policy->real_project, policy->project, &walk, err) < 0)
		return err_prefix(err, "the project");
	return 0;
}

int state_check_unwritable(const struct policy *policy, struct err *err)
{
	auto_strv struct strv others = { 0 };

	if (check_state(policy, policy->state_dir, err) < 0)
		return -1;
	state_list_others(policy, &others);
	strv_each(other, &others)
		if (check_state(policy, *other, err) < 0)
			return err_remedy(err,
					  "name only directories beside %s; or remove that, if no "
					  "project keeps its state there any more",
					  *other);
	return 0;
}

int state_check_unplanted(const struct policy *policy, char *const *env, struct err *err)
{
	auto_free char *former_dir = state_default_dir(policy, env), *tree = NULL;
	struct policy former = *policy;

	if (streq(former_dir, policy->state_dir))
		return 0;
	/* What the directory says of itself is no evidence. */
	former.state_dir = former_dir;
	tree = state_written_tree(&former, policy->state_dir);
	if (!tree)
		return 0;
	err_set(err, "state_dir (%s) is in %s, which an earlier jail could write",
		policy->state_dir, tree);
	return err_remedy(err,
			  "end the jails and jobs that can write there, remove %s if it exists, "
			  "and run `sjail --trust %s`",
			  policy->state_dir, tree);
}

void state_probe_words(struct strv *args, const char *directory)
{
	/* Held and without output, in case a site's wrapper should submit it after all. */
	strv_split(args, "--test-only --hold --output=/dev/null --wrap=true", " ");
	strv_pushf(args, "--chdir=%s", directory);
}
