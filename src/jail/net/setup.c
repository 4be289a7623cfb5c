#include "jail/net/setup.h"

#include <ctype.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"

/* Programs differ in which case they read. */
static void set_both_cases(struct strv *env, const char *name, const char *value)
{
	auto_free char *upper = xstrdup(name);

	for (char *at = upper; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	env_set(env, name, value);
	env_set(env, upper, value);
}

int proxy_prepare(struct plan *plan, const struct policy *policy, char *const *outside_env,
		  bool in_job, int *state, struct err *err)
{
	auto_free char *url = xasprintf("http://127.0.0.1:%d", INSIDE_PROXY_PORT);

	(void)policy, (void)outside_env, (void)in_job, (void)err;
	*state = -1;
	set_both_cases(&plan->env, "http_proxy", url);
	set_both_cases(&plan->env, "https_proxy", url);
	set_both_cases(&plan->env, "all_proxy", url);
	set_both_cases(&plan->env, "no_proxy", "localhost,127.0.0.1,::1");
	env_set(&plan->env, "NODE_USE_ENV_PROXY", "1");
	return 0;
}

void proxy_env(struct strv *env, const struct policy *policy, char *const *outside_env)
{
	(void)outside_env;
	env_set(env, "PATH", "/usr/bin:/bin");
	env_set(env, "HOME", policy->home);
}
