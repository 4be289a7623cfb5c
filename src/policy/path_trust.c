#include "policy/path_trust.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/links.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/keys.h"
#include "policy/state.h"

void walk_free(struct walk *walk)
{
	free(take_ptr(&walk->real));
	strv_free(&walk->stops);
}

bool rule_holds(const struct rule *rule, const char *path)
{
	return path_within(path, rule->value) || (rule->real && path_within(path, rule->real));
}

bool policy_jail_writes(const struct policy *policy, const char *path)
{
	if ((policy->project && path_within(path, policy->project)) ||
	    (policy->real_project && path_within(path, policy->real_project)) ||
	    (policy->fs.host_tmp && path_within(path, "/tmp")))
		return true;
	rules_each(rule, &policy->fs.rw)
		if (rule_holds(rule, path))
			return true;
	return state_is_private_home(policy, path);
}

bool policy_jail_wrote(const struct policy *policy, const char *path)
{
	auto_free char *tree = NULL;

	return policy_jail_writes(policy, path) || (tree = state_written_tree(policy, path));
}

static bool on_the_way(const char *path, const char *tree)
{
	return tree && (path_within(path, tree) || path_within(tree, path));
}

/* A mere look-up can mount a filesystem, or send a name to a server. */
static bool may_look_up(const char *path, const void *context)
{
	const struct policy *policy = ((const struct walk *)context)->confine;
	const struct rules *lists[] = { &policy->fs.ro, &policy->fs.rw, &policy->env.path };

	if (on_the_way(path, policy->project) || on_the_way(path, policy->real_project) ||
	    path_within(policy->home, path) || path_within(policy->real_home, path) ||
	    (policy->fs.home == HOME_READ && path_within(path, policy->real_home)))
		return true;
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i])
			if (on_the_way(path, rule->value) || on_the_way(path, rule->real))
				return true;
	return false;
}

static bool may_follow(const struct path_link *link, const void *context)
{
	auto_free char *directory = path_parent(link->path);

	return !policy_jail_wrote(((const struct walk *)context)->distrust, directory);
}

char *path_past_planted(const struct policy *policy, const char *path)
{
	const struct walk context = { .distrust = policy };
	char *spelling = xstrdup(path);

	for (int i = 0; i < LINKS_MAX; i++) {
		auto_link_walk struct link_walk way = { .may_follow = may_follow,
							.context = &context };

		if (link_walk(&way, spelling) == 0) {
			str_replace(&spelling,
				    way.left.n ? take_ptr(&way.real) : path_clean(spelling));
			break;
		}
		if (!way.beyond)
			break;
		str_replace(&spelling, take_ptr(&way.beyond));
	}
	return spelling;
}

static int explain_failure(const struct walk *walk, const struct link_walk *way, const char *path,
			   struct err *err)
{
	const struct path_link *link = way->link_count ? &way->links[way->link_count - 1] : NULL;
	auto_buf struct buf word = { 0 };
	auto_free char *target = NULL;

	if (errno == ELOOP)
		return err_set(err, "%s leads through too many links", path);
	if (!way->beyond || !link || !streq(link->path, way->real))
		return err_errno(err, "cannot examine %s", way->real);
	err_set(err, "%s is a link (to %s) that a jail could have planted", link->path, link->text);
	/* A project's own rule must not have sjail look anything up. */
	target = walk->confine ? xstrdup(way->beyond) : path_past_planted(walk->distrust, path);
	text_shell_quote(&word, target);
	return err_remedy(err, "if the link is yours, name the place that it leads to instead: %s",
			  buf_str(&word));
}

int walk_path(struct walk *walk, const char *path, struct err *err)
{
	auto_link_walk struct link_walk way = { .may_look_up = walk->confine ? may_look_up : NULL,
						.may_follow = walk->distrust ? may_follow : NULL,
						.context = walk };
	int result = link_walk(&way, path) < 0 ? explain_failure(walk, &way, path, err) : 0;

	for (size_t i = 0; i < way.link_count; i++)
		strv_push(&walk->stops, way.links[i].path);
	strv_extend(&walk->stops, way.left.v);
	strv_push(&walk->stops, way.real);
	walk->real = take_ptr(&way.real);
	walk->absent = way.missing;
	return result;
}

char *walk_spelling(const struct walk *walk, const char *path)
{
	return strstr(path, "/../") || ends_with(path, "/..") ? xstrdup(walk->real) :
								path_clean(path);
}

char *policy_trusted_path(const struct policy *policy, const char *path, struct err *err)
{
	auto_walk struct walk walk = { .distrust = policy };

	if (path[0] != '/') {
		err_set(err, "%s is not an absolute path", path);
		return NULL;
	}
	if (walk_path(&walk, path, err) < 0)
		return NULL;
	strv_each(stop, &walk.stops) {
		auto_free char *tree = NULL;

		if (policy_jail_writes(policy, *stop)) {
			err_set(err, "%s is in a place that the jail can write", path);
			err_remedy(err, "move it out of the project and every other writable path");
			return NULL;
		}
		tree = state_written_tree(policy, *stop);
		if (tree) {
			err_set(err, "%s is in %s, which an earlier jail could write", path, tree);
			err_remedy(err,
				   "move it; or check it, and run `sjail --trust %s`: whatever a "
				   "jail left there is then obeyed outside the jail",
				   tree);
			return NULL;
		}
	}
	if (!walk.absent)
		return take_ptr(&walk.real);
	if (access(walk.real, F_OK) == 0)
		errno = ENOENT;
	err_errno(err, "cannot find %s", path);
	return NULL;
}

/* Could the user have made, or can they replace, one of the links on the way? */
static bool passes_users_link(const struct walk *walk)
{
	for (size_t i = 0; i + 1 < walk->stops.n; i++) {
		auto_free char *directory = path_parent(walk->stops.v[i]);
		struct stat link, st;

		if (lstat(walk->stops.v[i], &link) < 0 || lstat(directory, &st) < 0 ||
		    link.st_uid == getuid() || st.st_uid == getuid() ||
		    (!(st.st_mode & S_ISVTX) && access(directory, W_OK) == 0))
			return true;
	}
	return false;
}

/* @policy is NULL for the lists of an `enforce` section. */
static int resolve_list(struct rules *list, const struct key *key, const struct policy *policy,
			struct err *err)
{
	/* A link cannot turn a denial into a grant, so denials follow any. */
	bool grants = !(key->flags & KEY_DENIES);

	for (struct rule *rule = list->v; rule && rule < list->v + list->n; rule++) {
		auto_walk struct walk walk = { .distrust = grants ? policy : NULL };

		/* It was resolved when it was granted, and stays at that place. */
		if (rule->layer == LAYER_GRANT)
			continue;
		if (rule->layer == LAYER_PROJECT)
			walk.confine = policy;
		if (walk_path(&walk, rule->value, err) < 0)
			return err_prefix(err, "%s: %s", rule->origin, key->name);
		if (!policy && grants && passes_users_link(&walk)) {
			str_replace(&rule->value, path_clean(rule->value));
			continue;
		}
		str_replace(&rule->value, walk_spelling(&walk, rule->value));
		/* A bound that is only compared holds for what does not exist yet, too. */
		if (walk.absent && (policy || key->flags & KEY_PROJECT))
			str_replace(&rule->real, NULL);
		else
			str_replace(&rule->real, take_ptr(&walk.real));
	}
	return 0;
}

static int resolve_lists(struct policy *target, const struct policy *policy, struct err *err)
{
	keys_each(key)
		if (key->type == KEY_LIST && key->flags & KEY_PATH &&
		    resolve_list(KEY_FIELD(struct rules, target, key), key, policy, err) < 0)
			return -1;
	return 0;
}

int resolve_rules(struct policy *policy, struct err *err)
{
	/* Links are judged by the writable trees, so those come first, and again with the rest. */
	if (resolve_list(&policy->fs.rw, key_find("filesystem.rw"), policy, err) < 0)
		return -1;
	return resolve_lists(policy, policy, err);
}

int resolve_bounds(struct policy *site, struct err *err)
{
	return resolve_lists(site, NULL, err);
}
