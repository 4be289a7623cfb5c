/* The jail cannot widen a later jail: nothing that sjail reads or runs outside may be writable. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/enforce.h"
#include "policy/hostrule.h"
#include "policy/keys.h"
#include "policy/load.h"
#include "policy/path_trust.h"
#include "policy/state_place.h"

/* Refuses a writable tree that holds @path or a link on the way to it, or lies within it. */
static int guard(const struct policy *policy, const char *what, const char *path, struct err *err)
{
	auto_walk struct walk walk = { 0 };

	if (walk_path(&walk, path, err) < 0)
		return err_prefix(err, "%s", what);
	if (walk_reaches(&walk, policy->real_project)) {
		err_set(err, "the project cannot be %s: the jail could change %s (%s)",
			policy->project, what, path);
		return err_remedy(err,
				  "use another directory as the project, or move that out of it");
	}
	rules_each(rule, &policy->fs.rw) {
		if (!walk_reaches(&walk, rule_path(rule)))
			continue;
		err_set(err, "%s (from %s) cannot be writable: the jail could change %s (%s)",
			rule->value, rule->origin, what, path);
		return err_remedy(err, "name only the directories that the work needs");
	}
	if (policy->fs.host_tmp && walk_reaches(&walk, "/tmp")) {
		err_set(err, "filesystem.host_tmp cannot be on: the jail could change %s (%s)",
			what, path);
		return err_remedy(err, "move that out of /tmp");
	}
	return 0;
}

static int guard_config(const struct policy *policy, struct err *err)
{
	auto_free char *directory = path_parent(policy->user_config);
	auto_free char *profiles = path_join(directory, "profiles");
	/* A later start may lack the variables and settings that moved these. */
	auto_free char *usual = path_join(policy->account_home, ".config/sjail");
	auto_free char *usual_state = path_join(policy->account_home, ".local/state/sjail");

	if (guard(policy, "your config", directory, err) < 0 ||
	    guard(policy, "your config", policy->user_config, err) < 0 ||
	    guard(policy, "your profiles", profiles, err) < 0 ||
	    (!streq(usual, directory) && guard(policy, "your config", usual, err) < 0) ||
	    state_check_unwritable(policy, err) < 0 ||
	    (!streq(usual_state, policy->state_dir) &&
	     guard(policy, "sjail's state", usual_state, err) < 0))
		return -1;
	strv_each(file, &policy->files_read) {
		auto_free char *real = NULL;

		if (guard(policy, "your config", *file, err) < 0)
			return -1;
		real = policy_trusted_path(policy, *file, err);
		if (!real)
			return err_prefix(err, "cannot use the config");
	}
	return policy->net.ca_file ? guard(policy, "network.ca_file", policy->net.ca_file, err) : 0;
}

static int guard_installation(const struct policy *policy, struct err *err)
{
	static const char *const parts[] = { SJAIL_PATH, PROXY_PATH,	      PKGLIBEXECDIR,
					     PKGDATADIR, SYSCONFDIR "/sjail", LIBDIR "/slurm" };
	char self[PATH_MAX];
	ssize_t length = readlink("/proc/self/exe", self, sizeof(self) - 1);

	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		if (guard(policy, "sjail's installation", parts[i], err) < 0)
			return -1;
	if (length < 0)
		return err_errno(err, "cannot read /proc/self/exe");
	self[length] = '\0';
	return streq(self, SJAIL_PATH) ? 0 : guard(policy, "sjail itself", self, err);
}

static int guard_clients(const struct policy *policy, struct err *err)
{
	static const char *const clients[] = { SLURM_CLIENTS };

	if (!policy->slurm.enabled)
		return 0;
	if (guard(policy, "Slurm's clients", policy->slurm.bindir, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
		auto_free char *path = path_join(policy->slurm.bindir, clients[i]);
		struct stat st;

		if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode) &&
		    guard(policy, "Slurm's clients", path, err) < 0)
			return -1;
	}
	return 0;
}

static bool touches_meeting_place(const char *tree)
{
	return path_within("/dev/shm", tree) || starts_with(tree, "/dev/shm/sjail-");
}

/* The tasks of a job step find their jail through the host's /dev/shm/sjail-UID. */
static int guard_meeting_place(const struct policy *policy, struct err *err)
{
	const struct rules *lists[] = { &policy->fs.rw, &policy->fs.devices };
	const char *tree = touches_meeting_place(policy->real_project) ? policy->project : NULL;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i])
			if (touches_meeting_place(rule_path(rule)))
				tree = rule->value;
	if (!tree)
		return 0;
	err_set(err, "%s cannot be writable: sjail keeps its jobs' sockets in /dev/shm", tree);
	return err_remedy(err, "name a directory of your own within /dev/shm, or single devices");
}

/* No rule may show the state; nor may one that sjail found show the home, wherever $HOME points. */
static int check_visible(const struct policy *policy, struct rules *list, struct err *err)
{
	for (size_t i = list->n; i-- > 0;) {
		const struct rule *rule = &list->v[i];
		bool state = path_within(rule_path(rule), policy->state_dir);

		if (rule->layer == LAYER_AUTO) {
			if (state || rule_holds(rule, policy->account_home))
				rules_remove(list, i);
		} else if (state) {
			err_set(err, "%s (from %s) is part of sjail's state, which no jail may see",
				rule->value, rule->origin);
			return err_remedy(err, "copy what the jail needs to another place");
		}
	}
	return 0;
}

int policy_seal(struct policy *policy, struct err *err)
{
	if (enforce_lists(policy, ENFORCE_AT_START, err) < 0 ||
	    check_visible(policy, &policy->fs.ro, err) < 0 ||
	    check_visible(policy, &policy->env.path, err) < 0 ||
	    check_visible(policy, &policy->fs.copy, err) < 0 ||
	    check_visible(policy, &policy->fs.devices, err) < 0 || guard_config(policy, err) < 0 ||
	    guard_installation(policy, err) < 0 || guard_clients(policy, err) < 0 ||
	    guard_meeting_place(policy, err) < 0 || hostrule_check_limits_hold(policy, err) < 0)
		return -1;
	clients_check_env(policy);
	enforce_done(policy);
	strv_free(&policy->files_read);
	return 0;
}
