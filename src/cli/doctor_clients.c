#include "cli/doctor_clients.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/pass_env.h"
#include "policy/clients.h"

/* Those that a jail can use. Not seff, which is an optional script. */
static const char *const clients[] = { "sacct",	   "sacctmgr", "salloc", "sbatch", "scancel",
				       "scontrol", "sdiag",    "sinfo",	 "sprio",  "squeue",
				       "srun",	   "sshare",   "sstat" };

/* The program that the user's shell runs for @name, if that is not the one at @used. */
static char *passed_over(const char *name, const char *used, char *const *env)
{
	const char *search = env_get(env, "PATH");
	auto_free char *ours = realpath(used, NULL);
	auto_strv struct strv directories = { 0 };

	strv_split(&directories, search ? search : "", ":");
	strv_each(directory, &directories) {
		auto_free char *path = path_join(*directory, name);
		auto_free char *real = access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;

		if (real)
			return ours && streq(real, ours) ? NULL : take_ptr(&path);
	}
	return NULL;
}

static void check_client(struct json_object *list, const struct policy *policy, const char *name,
			 char *const *env)
{
	auto_free char *path = clients_path(policy, name);
	auto_free char *other = passed_over(name, path, env);

	if (path_within(path, CLIENTS_NOWHERE)) {
		checklist_add(list, FINDING_FAIL, name, "not found, so a jail will not have it");
		checklist_fix(list, "install it, or set slurm.bindir to its directory");
	} else if (other) {
		checklist_add(list, FINDING_WARN, name, "your shell runs %s, but a jail gets %s",
			      other, path);
		checklist_fix(list, "if that is the site's wrapper, have root own it and its "
				    "directory, or set slurm.bindir to that directory");
	} else if (clients_is_wrapper(path)) {
		checklist_add(list, FINDING_OK, name, "%s is a wrapper, and applies in a jail",
			      path);
	}
}

void doctor_check_clients(struct json_object *list, const struct policy *policy, char *const *env)
{
	for (size_t i = 0; i < ARRAY_LEN(clients); i++)
		check_client(list, policy, clients[i], env);
	for (; *env; env++) {
		auto_free char *name = env_name(*env);
		const char *obstacle;

		if (!pass_env_lists(policy, *env))
			continue;
		obstacle = pass_env_obstacle(policy, *env);
		if (!obstacle) {
			checklist_add(list, FINDING_OK, "slurm.pass_env", "%s is handed on", name);
			continue;
		}
		checklist_add(list, FINDING_WARN, "slurm.pass_env", "%s is not handed on: %s", name,
			      obstacle);
		checklist_fix(list, "take it out of slurm.pass_env");
	}
}
