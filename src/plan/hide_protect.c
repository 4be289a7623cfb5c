/* What is taken away again from the trees that a jail sees: hidden and protected paths. */
#include <errno.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/draft.h"
#include "plan/secrets.h"
#include "plan/slurm_places.h"
#include "policy/path_trust.h"

static const char *const etc_secrets[] = {
	"/etc/shadow",
	"/etc/shadow-",
	"/etc/gshadow",
	"/etc/gshadow-",
	"/etc/passwd-",
	"/etc/group-",
	"/etc/krb5.keytab",
	"/etc/ssl/private",
	"/etc/pki/tls/private",
	"/etc/sssd",
	"/etc/nslcd.conf",
	"/etc/ldap.secret",
	"/etc/sudoers",
	"/etc/sudoers.d",
	"/etc/kubernetes",
	"/etc/apt/auth.conf",
	"/etc/apt/auth.conf.d",
	"/etc/ssh/ssh_host_rsa_key",
	"/etc/ssh/ssh_host_ecdsa_key",
	"/etc/ssh/ssh_host_ed25519_key",
};

struct restriction {
	char *path; /* canonical */
	mode_t mode;
	const char *why;
	enum layer layer;
	bool always; /* no rule can show it, or anything beneath it */
};

struct restrictions {
	struct restriction *v;
	size_t n;
	struct strv closed; /* the user's directories that kept a path from being found */
};

static void restrictions_free(struct restrictions *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->v[i].path);
	free(list->v);
	strv_free(&list->closed);
}

/* Hiding where a link leads can only narrow the jail, so links are followed. */
static void add_restriction(struct restrictions *list, const char *path, const char *why,
			    enum layer layer, bool always)
{
	auto_resolved struct resolved found = { 0 };

	if (resolve_path(path, &found) == 0)
		*ARRAY_PUSH(list->v, list->n) =
			(struct restriction){ take_ptr(&found.real), found.st.st_mode, why, layer,
					      always };
	else if (found.closed)
		strv_push(&list->closed, found.closed);
}

static bool is_slurms(const struct policy *policy, const char *path)
{
	/* Callers ask about many paths, and the answer is the host's. */
	static struct strv known;

	if (!known.n) {
		auto_slurm_places struct slurm_places places = { 0 };
		struct err ignored; /* plan_build() reports it */

		(void)slurm_places_find(&places, policy, NULL, NULL, &ignored);
		strv_extend(&known, places.files.v);
		strv_extend(&known, places.serving.v);
		strv_each(socket, &places.sockets)
			strv_take(&known, draft_socket_place(*socket));
	}
	strv_each(place, &known)
		if (path_within(path, *place))
			return true;
	return false;
}

bool plan_never_shows(const struct policy *policy, const char *path)
{
	if (is_slurms(policy, path))
		return true;
	for (size_t i = 0; i < ARRAY_LEN(etc_secrets); i++)
		if (path_within(path, etc_secrets[i]))
			return true;
	return path_within(path, policy->state_dir);
}

/* Is there a bind at, above or beneath the canonical @path? */
static bool touches(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan_shows_host(&plan->mounts[i]) && (path_within(path, plan->mounts[i].dest) ||
							  path_within(plan->mounts[i].dest, path)))
			return true;
	return false;
}

/*
 * A socket that only the kernel's list names could be any user's. It must not let that user hide
 * a directory from the jail or stop its start, so it counts in full only where the system put it.
 */
static bool is_systems(const struct plan *plan, const char *socket)
{
	auto_free char *directory = path_parent(socket), *above = path_parent(directory);
	struct stat st;

	return !plan_can_write(plan, socket) && stat(above, &st) == 0 && id_is_system(st.st_uid) &&
	       !(st.st_mode & S_IWOTH) && stat(directory, &st) == 0 &&
	       !(st.st_mode & (S_IWGRP | S_IWOTH));
}

static int list_slurms(struct restrictions *list, struct draft *draft, struct err *err)
{
	auto_slurm_places struct slurm_places places = { 0 };
	char *const *env = draft->job ? draft->job->slurm_env : draft->env;

	if (slurm_places_find(&places, draft->policy, env, draft->plan, err) < 0)
		return -1;
	strv_each(socket, &places.serving)
		strv_push(is_systems(draft->plan, *socket) ? &places.sockets : &places.files,
			  *socket);
	strv_each(socket, &places.sockets) {
		auto_free char *place = draft_socket_place(*socket);

		if (!strv_has(&places.files, place))
			strv_push(&places.files, place);
		if (draft_leave_out(draft, place, err) < 0)
			return -1;
	}
	strv_each(file, &places.files)
		add_restriction(list, *file, SLURM_PLACES_WHY, LAYER_DEFAULT, true);
	return 0;
}

static void list_fixed(struct restrictions *list, const struct draft *draft)
{
	const struct policy *policy = draft->policy;

	/* What the user cannot read needs no mount. */
	for (size_t i = 0; i < ARRAY_LEN(etc_secrets); i++)
		if (access(etc_secrets[i], R_OK) == 0)
			add_restriction(list, etc_secrets[i], "a secret of the system",
					LAYER_DEFAULT, true);
	add_restriction(list, SITE_POLICY_PATH, "the site's policy", LAYER_DEFAULT, false);
	if (policy->user_config)
		add_restriction(list, policy->user_config, "your policy", LAYER_DEFAULT, false);
	if (touches(draft->plan, policy->state_dir))
		add_restriction(list, policy->state_dir, "sjail's state", LAYER_DEFAULT, true);
}

static void list_stores(struct restrictions *list, const char *home)
{
	for (const char *const *name = secret_stores; home && *name; name++) {
		auto_free char *path = path_join(home, *name);

		add_restriction(list, path, "a store of secrets", LAYER_DEFAULT, false);
	}
}

static void list_rule(struct restrictions *list, const struct draft *draft, const struct rule *rule)
{
	const char *path = rule_path(rule);
	struct stat st;

	if (rule->layer != LAYER_PROJECT) {
		add_restriction(list, path, rule->origin, rule->layer, false);
		if (!streq(path, rule->value))
			add_restriction(list, rule->value, rule->origin, rule->layer, false);
	} else if (touches(draft->plan, path) &&
		   (resolve_exact(path, &st) == 0 || errno == EACCES)) {
		/* A jail may have written this rule, and a mere look-up can mount a filesystem. */
		add_restriction(list, path, rule->origin, rule->layer, false);
	}
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct restriction *)a)->path, ((const struct restriction *)b)->path);
}

/* Does the bind @mount, at or beneath @cover, stay? Only someone's explicit word keeps it. */
static bool survives(const struct plan_mount *mount, const struct restriction *restriction)
{
	if (restriction->always)
		return mount->layer == LAYER_ENFORCE && !streq(mount->dest, restriction->path);
	if (mount->layer <= LAYER_AUTO)
		return false;
	if (restriction->layer == LAYER_DEFAULT)
		return true;
	return restriction->layer < LAYER_PROJECT && mount->layer >= restriction->layer &&
	       !streq(mount->dest, restriction->path);
}

/* Removes the binds that @cover hides. Returns how many steps stay beneath it, or -1. */
static int clear_beneath(struct draft *draft, const struct restriction *restriction,
			 struct err *err)
{
	int left = 0;

	for (size_t i = draft->plan->mount_count; i-- > 0;) {
		const struct plan_mount *mount = &draft->plan->mounts[i];

		if (!path_within(mount->dest, restriction->path))
			continue;
		if (!plan_shows_host(mount) || survives(mount, restriction)) {
			left++;
		} else if (streq(mount->dest, draft->policy->real_project)) {
			err_set(err, "the project is within %s, which is hidden (%s)",
				restriction->path, restriction->why);
			return err_remedy(err, "choose another project with -C");
		} else if (restriction->always && mount->layer > LAYER_AUTO) {
			err_set(err, "%s cannot be mapped: it is among %s", mount->dest,
				restriction->why);
			return err_remedy(err, "remove that rule (%s)", mount->why);
		} else {
			draft_remove(draft, mount);
		}
	}
	return left;
}

static int apply_restriction(struct draft *draft, const struct restriction *restriction,
			     struct err *err)
{
	int left = clear_beneath(draft, restriction, err);
	struct plan_mount *mount;

	if (left < 0)
		return -1;
	strv_push(&draft->hidden, restriction->path);
	if (draft_find(draft, restriction->path) ||
	    !plan_shows_host(plan_mount_at(draft->plan, restriction->path)))
		return 0;
	/* Only a tmpfs can hold mount points: for what stays, and for a job's files in the spool.
	 */
	left += draft->job && restriction->always && S_ISDIR(restriction->mode);
	mount = plan_add(draft->plan, left ? MOUNT_TMPFS : MOUNT_HIDE, restriction->path,
			 restriction->why);
	mount->flags = MOUNT_HIDES;
	mount->mode = left ? 0755 : restriction->mode;
	mount->layer = restriction->layer;
	return 0;
}

int draft_hide(struct draft *draft, struct err *err)
{
	__attribute__((cleanup(restrictions_free))) struct restrictions list = { 0 };
	auto_free char *other_home = discover_other_home(draft->policy);

	if (list_slurms(&list, draft, err) < 0)
		return -1;
	list_fixed(&list, draft);
	list_stores(&list, draft->policy->real_home);
	list_stores(&list, other_home);
	rules_each(rule, &draft->policy->fs.hide)
		list_rule(&list, draft, rule);
	strv_each(closed, &list.closed)
		if (touches(draft->plan, *closed))
			return resolve_refuse_closed(*closed, err);
	if (list.n)
		qsort(list.v, list.n, sizeof(*list.v), by_path);
	for (size_t i = 0; i < list.n; i++)
		if (apply_restriction(draft, &list.v[i], err) < 0)
			return -1;
	return 0;
}

static bool is_lifted(const struct policy *policy, const struct rule *rule)
{
	rules_each(lift, &policy->fs.unprotect)
		if (rule->layer < LAYER_PROJECT && rule_holds(lift, rule->value))
			return true;
	return false;
}

static int protect(struct draft *draft, const struct rule *rule, struct err *err)
{
	/* What was absent at the start may be there when a job runs. */
	const char *path = rule_path(rule);
	const struct plan_mount *tree = plan_mount_at(draft->plan, path);
	struct plan_mount *mount;
	struct stat st;

	if (!plan_shows_host(tree) || !(tree->flags & MOUNT_WRITABLE) ||
	    (!rule->real && !draft->job))
		return 0;
	if (resolve_exact(path, &st) < 0) {
		auto_resolved struct resolved found = { 0 };

		if (errno == ENOENT || errno == ELOOP || errno == ENOTDIR)
			return 0;
		if (errno == EACCES && resolve_path(path, &found) < 0 && errno == EACCES)
			return found.closed ? resolve_refuse_closed(found.closed, err) : 0;
		return err_errno(err, "cannot protect %s", path);
	}
	for (size_t i = 0; S_ISDIR(st.st_mode) && i < draft->plan->mount_count; i++) {
		mount = &draft->plan->mounts[i];
		if ((mount->flags & MOUNT_WRITABLE) && plan_shows_host(mount) &&
		    path_within(mount->dest, path) &&
		    (mount->layer < rule->layer || rule->layer == LAYER_AUTO) &&
		    !streq(mount->dest, draft->policy->real_project))
			mount->flags &= ~(unsigned int)MOUNT_WRITABLE;
	}
	mount = draft_bind(draft, path, &st, path, rule->origin);
	mount->flags = MOUNT_PROTECTS;
	mount->layer = rule->layer;
	return 0;
}

int draft_protect(struct draft *draft, struct err *err)
{
	rules_each(rule, &draft->policy->fs.protect)
		if (!is_lifted(draft->policy, rule) && protect(draft, rule, err) < 0)
			return -1;
	return 0;
}
