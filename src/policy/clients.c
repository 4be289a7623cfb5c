/* Finding Slurm's real clients, which run outside the jail. */
#include <sys/stat.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/load.h"

#ifdef WITH_SLURM
#define BUILT_WITH_SLURM true
#else
#define BUILT_WITH_SLURM false
#endif

static bool roots_alone(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && st.st_uid == 0 && !(st.st_mode & S_IWOTH) &&
	       (!(st.st_mode & S_IWGRP) || st.st_gid == 0);
}

static bool has_sbatch(const char *directory)
{
	auto_free char *sbatch = path_join(directory, "sbatch");
	struct stat st;

	return stat(sbatch, &st) == 0 && S_ISREG(st.st_mode) && st.st_mode & S_IXUSR;
}

/* A wrapper of the user's own would be handed the jail's words, and might do anything with them. */
static char *search_path(const struct policy *policy, const char *path)
{
	auto_strv struct strv directories = { 0 };

	strv_split(&directories, path ? path : "", ":");
	strv_each(directory, &directories) {
		auto_free char *sbatch = path_join(*directory, "sbatch");
		auto_free char *real = NULL;
		struct err ignored;

		if (**directory != '/' || policy_jail_writes(policy, *directory) ||
		    !has_sbatch(*directory) || !roots_alone(sbatch))
			continue;
		real = policy_trusted_path(policy, *directory, &ignored);
		if (real && roots_alone(real))
			return take_ptr(&real);
	}
	return NULL;
}

int clients_find(struct policy *policy, char *const *env, struct err *err)
{
	static const char *const names[] = { "SLURM_CONF", "SLURM_CONF_SERVER" };
	auto_free char *named = take_ptr(&policy->slurm.bindir);

	if (!BUILT_WITH_SLURM || !policy->slurm.enabled) {
		policy->slurm.enabled = false;
		return 0;
	}
	if (named && !has_sbatch(named)) {
		err_set(err, "slurm.bindir is %s, which holds no sbatch", named);
		return err_remedy(err, "correct it, or set slurm.enabled to false");
	}
	if (!named)
		policy->slurm.bindir = search_path(policy, env_get(env, "PATH"));
	if (!policy->slurm.bindir && (named || has_sbatch(SLURM_BINDIR))) {
		policy->slurm.bindir =
			policy_trusted_path(policy, named ? named : SLURM_BINDIR, err);
		if (!policy->slurm.bindir)
			return err_prefix(err, "Slurm's clients");
	}
	policy->slurm.enabled = policy->slurm.bindir;
	for (size_t i = 0; policy->slurm.enabled && i < ARRAY_LEN(names); i++)
		if (env_get(env, names[i]))
			env_set(&policy->slurm.env, names[i], env_get(env, names[i]));
	return 0;
}

void clients_check_env(struct policy *policy)
{
	const char *conf = env_get(policy->slurm.env.v, "SLURM_CONF");
	auto_free char *directory = conf ? path_parent(conf) : NULL;
	auto_free char *real = NULL, *real_directory = NULL;
	struct err ignored;

	/* Slurm reads plugstack.conf and its other files from beside this one. */
	if (conf && (!(real = policy_trusted_path(policy, conf, &ignored)) ||
		     !(real_directory = policy_trusted_path(policy, directory, &ignored))))
		env_unset(&policy->slurm.env, "SLURM_CONF");
}
