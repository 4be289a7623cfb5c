/* The host's trees that the policy shows: the project, ro and rw rules, and a job's directories. */
#include <errno.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"

static bool is_reserved(const char *path)
{
	return streq(path, "/") || streq(path, "/run") || path_within(path, "/proc") ||
	       path_within(path, INSIDE_DIR) ||
	       (path_within(path, "/dev") && !path_within(path, "/dev/shm"));
}

static int refuse_reserved(const char *path, struct err *err)
{
	err_set(err, "%s cannot be mapped: the jail has its own", path);
	if (path_within(path, "/dev") && !path_within(path, "/dev/shm"))
		return err_remedy(err, "list devices under filesystem.devices");
	return err_remedy(err, "name only the directories that you need");
}

static int refuse_lookup(const char *path, struct err *err)
{
	if (errno != ELOOP && errno != ENOTDIR)
		return err_errno(err, "cannot map %s", path);
	err_set(err, "cannot map %s: a link or a file has taken the place of a directory", path);
	return err_remedy(err, "check who changed it, then start sjail again");
}

/* Of two rules for one path the stronger layer wins, and within a layer the read-only one. */
static bool overrules(const struct rule *rule, bool writable, const struct plan_mount *old)
{
	if (!plan_shows_host(old))
		return rule->layer != LAYER_AUTO;
	if (rule->layer != old->layer)
		return rule->layer > old->layer;
	return rule->layer == LAYER_AUTO ? writable : !writable;
}

static int add_rule(struct draft *draft, const struct rule *rule, bool writable, struct err *err)
{
	bool found = rule->layer == LAYER_AUTO;
	const struct plan_mount *old;
	struct plan_mount *mount;
	struct stat st;

	if (!rule->real)
		return 0;
	/* Other jails' jobs are joined through sockets there, and read-only does not stop that. */
	if (is_reserved(rule->real) || streq(rule->real, "/dev/shm") ||
	    starts_with(rule->real, "/dev/shm/sjail-"))
		return found ? 0 : refuse_reserved(rule->real, err);
	if (resolve_exact(rule->real, &st) < 0)
		return found || errno == ENOENT ? 0 : refuse_lookup(rule->real, err);
	draft_keep_spelling(draft, rule->value, rule->real);
	old = draft_find(draft, rule->real);
	if (old && !overrules(rule, writable, old))
		return 0;
	mount = draft_bind(draft, rule->real, &st, rule->real, rule->origin);
	mount->flags = (writable ? MOUNT_WRITABLE : 0) | (found ? MOUNT_OPTIONAL : 0);
	mount->layer = rule->layer;
	return 0;
}

static int add_rules(struct draft *draft, const struct rules *rules, bool writable, struct err *err)
{
	rules_each(rule, rules)
		if (add_rule(draft, rule, writable, err) < 0)
			return -1;
	return 0;
}

static int add_writable(struct draft *draft, const char *source, const char *dest, const char *why,
			enum layer layer, struct err *err)
{
	struct plan_mount *mount;
	struct stat st;

	if (is_reserved(dest))
		return refuse_reserved(dest, err);
	if (resolve_exact(source, &st) < 0)
		return refuse_lookup(source, err);
	mount = draft_bind(draft, source, &st, dest, why);
	mount->flags = MOUNT_WRITABLE;
	mount->layer = layer;
	return 0;
}

static int add_job(struct draft *draft, struct err *err)
{
	const struct plan_job *job = draft->job;
	const char *const own[][2] = {
		{ job->tmp_dir, "/tmp" },
		{ job->tmp_dir, "/var/tmp" },
		{ job->shm_dir, "/dev/shm" },
	};

	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		if (own[i][0] && add_writable(draft, own[i][0], own[i][1], "the job's own",
					      LAYER_DEFAULT, err) < 0)
			return -1;
	/* These may lie within Slurm's spool, which is hidden otherwise. */
	strv_each(dir, &job->writable)
		if (add_writable(draft, *dir, *dir, "the job's own", LAYER_ENFORCE, err) < 0)
			return -1;
	return 0;
}

static void add_ssh_agent(struct draft *draft)
{
	const char *path = env_get(draft->env, "SSH_AUTH_SOCK");
	auto_resolved struct resolved found = { 0 };

	if (!path || resolve_path(path, &found) < 0 || !S_ISSOCK(found.st.st_mode))
		return;
	/* A jail could have pointed the name at any other socket. */
	for (size_t i = 0; i < found.link_count; i++)
		if (policy_jail_wrote(draft->policy, found.links[i].path))
			return;
	draft_bind(draft, found.real, &found.st, DRAFT_SSH_AGENT, "filesystem.ssh_agent");
}

/* Software that another bind shows already needs no mount, and stays writable in the project. */
static void drop_needless(struct draft *draft)
{
	for (size_t i = draft->plan->mount_count; i-- > 0;) {
		const struct plan_mount *mount = &draft->plan->mounts[i];
		auto_free char *parent = NULL;

		if (!plan_shows_host(mount) || mount->layer > LAYER_AUTO ||
		    (mount->flags & (MOUNT_WRITABLE | MOUNT_DEVICES)))
			continue;
		parent = path_parent(mount->dest);
		if (plan_shows_host(plan_mount_at(draft->plan, parent)))
			draft_remove(draft, mount);
	}
}

int draft_trees(struct draft *draft, struct err *err)
{
	const struct policy *policy = draft->policy;
	struct plan_mount *tmp;

	if (draft->job && add_job(draft, err) < 0)
		return -1;
	if (policy->fs.host_tmp && (tmp = draft_map(draft, "/tmp", "filesystem.host_tmp")))
		tmp->flags = MOUNT_WRITABLE;
	if (policy->fs.ssh_agent)
		add_ssh_agent(draft);
	if (add_writable(draft, policy->real_project, policy->real_project, "the project",
			 LAYER_FLAG, err) < 0)
		return -1;
	draft_keep_spelling(draft, policy->project, policy->real_project);
	if (add_rules(draft, &policy->fs.rw, true, err) < 0 ||
	    add_rules(draft, &policy->fs.ro, false, err) < 0)
		return -1;
	rules_each(rule, &policy->env.path) {
		/* A directory of the project stays writable when it is put on PATH. */
		if (rule->real && plan_can_write(draft->plan, rule->real) &&
		    plan_shows_host(plan_mount_at(draft->plan, rule->real)))
			continue;
		if (add_rule(draft, rule, false, err) < 0)
			return -1;
	}
	drop_needless(draft);
	return 0;
}
