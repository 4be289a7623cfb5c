#include "policy/helper_env.h"

#include <string.h>

#define HELPER_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define ZONE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-,:<>/."

/* TZ can name any file, and one in the project would be parsed outside the jail. */
static bool is_plain_zone(const char *zone)
{
	const char *name = zone + (zone[0] == ':');

	if (strcmp(name, "/etc/localtime") == 0)
		return true;
	return name[0] != '/' && !strstr(name, "..") && !name[strspn(name, ZONE_CHARACTERS)];
}

void helper_env_make(struct strv *env, const struct policy *policy, char *const *outside_env)
{
	const char *zone = env_get(outside_env, "TZ");

	env_set(env, "PATH", HELPER_PATH);
	env_set(env, "USER", policy->user);
	env_set(env, "LOGNAME", policy->user);
	env_set(env, "HOME", policy->home);
	if (zone && is_plain_zone(zone))
		env_set(env, "TZ", zone);
	strv_each(entry, &policy->slurm.env)
		env_put(env, *entry);
}
