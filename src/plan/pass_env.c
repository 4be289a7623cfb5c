/*
 * Runs outside, before the jail starts, on the user's own environment. What it collects is frozen
 * with the policy, so it is stored with each job and reaches programs that run unjailed.
 */
#include "plan/pass_env.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/secrets.h"
#include "policy/clients.h"

/* Options among these would reach Slurm without the checks of policy and budget. */
static const char *const slurms_own[] = {
	"SLURM*",   "_SLURM*", "SBATCH_*", "SRUN_*",	"SALLOC_*", "SQUEUE_*",
	"SACCT*",   "SINFO_*", "SPRIO_*",  "SCANCEL_*", "SSTAT_*",  "SCONTROL_*",
	"SSHARE_*", "PMI_*",   "PMIX_*",   NULL,
};

/* sjail sets these itself, or they choose the code that a program loads. */
static const char *const reserved[] = {
	"SJAIL*", "PATH",	"HOME",	 "USER",    "LOGNAME",	 "TZ",	"PWD",
	"OLDPWD", "TMPDIR",	"LD_*",	 "BASH*",   "SHELLOPTS", "ENV", "IFS",
	"PS4",	  "GCONV_PATH", "PERL*", "PYTHON*", "LUA_INIT*", NULL,
};

static bool matches(const struct rules *globs, const char *name)
{
	rules_each(glob, globs)
		if (fnmatch(glob->value, name, 0) == 0)
			return true;
	return false;
}

bool pass_env_lists(const struct policy *policy, const char *entry)
{
	auto_free char *name = env_name(entry);

	return strchr(entry, '=') &&
	       (matches(&policy->slurm.pass_env, name) ||
		(policy->enforced && matches(&policy->enforced->slurm.pass_env, name)));
}

static bool feeds_credential(const struct policy *policy, const char *name)
{
	size_t count = policy->credentials ? json_object_array_length(policy->credentials) : 0;

	for (size_t i = 0; i < count; i++) {
		const char *source =
			json_get_str(json_object_array_get_idx(policy->credentials, i), "env");

		if (source && streq(source, name))
			return true;
	}
	return false;
}

const char *pass_env_obstacle(const struct policy *policy, const char *entry)
{
	auto_free char *name = env_name(entry);
	const char *value = strchr(entry, '=') + 1;

	if (secret_name(name) || secret_value(value) || feeds_credential(policy, name))
		return "it seems to be a secret, and would be stored with each job";
	if (text_matches(name, slurms_own))
		return "it is one of Slurm's own variables";
	if (text_matches(name, reserved))
		return "sjail sets it, or it chooses code to run outside the jail";
	if (clients_value_is_writable(policy, value))
		return "it points to a place that a jail can write";
	return NULL;
}

void pass_env_collect(struct policy *policy, char *const *env)
{
	for (; policy->slurm.enabled && env && *env; env++)
		if (pass_env_lists(policy, *env) && !pass_env_obstacle(policy, *env))
			env_put(&policy->slurm.env, *env);
}
