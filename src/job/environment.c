#include "job/environment.h"

#include "base/mem.h"
#include "base/text.h"

/* Ours, or set by a shell on the way. */
static const char *const incidental[] = {
	"SJAIL_*", "SLURM_SJAIL_*", "SLURM_SPANK_SJAIL_*", "PWD", "OLDPWD", "SHLVL", "_", NULL
};

static void apply(struct strv *user, const char *name, const char *before, const char *after)
{
	const char *own = env_get(user->v, name);
	const char *kept = before && own && ends_with(name, "PATH") ? strstr(after, before) : NULL;

	if (kept)
		env_setf(user, name, "%.*s%s%s", (int)(kept - after), after, own,
			 kept + strlen(before));
	else
		env_set(user, name, after);
}

void env_apply_changes(struct strv *user, char *const *baseline, char *const *result)
{
	for (char *const *entry = baseline; entry && *entry; entry++) {
		auto_free char *name = env_name(*entry);

		if (!text_matches(name, incidental) && !env_get(result, name))
			env_unset(user, name);
	}
	for (char *const *entry = result; entry && *entry; entry++) {
		auto_free char *name = env_name(*entry);
		const char *before = env_get(baseline, name), *after = strchr(*entry, '=');

		if (after && !text_matches(name, incidental) &&
		    !(before && streq(before, after + 1)))
			apply(user, name, before, after + 1);
	}
}
