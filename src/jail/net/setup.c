#include "jail/net/setup.h"

#include <ctype.h>

#include "base/layout.h"
#include "base/mem.h"
#include "policy/credential.h"

#define SSH_CONFIG "/etc/ssh/ssh_config"

/* Programs differ in which case they read. */
static void set_both_cases(struct strv *env, const char *name, const char *value)
{
	auto_free char *upper = xstrdup(name);

	for (char *at = upper; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	env_set(env, name, value);
	env_set(env, upper, value);
}

void proxy_set_variables(struct strv *env, const char *url)
{
	set_both_cases(env, "http_proxy", url);
	set_both_cases(env, "https_proxy", url);
	set_both_cases(env, "all_proxy", url);
	set_both_cases(env, "no_proxy", "localhost,127.0.0.1,::1");
	env_set(env, "NODE_USE_ENV_PROXY", "1");
}

/* The host's own file will not do: ssh refuses its includes once they seem to be nobody's. */
static void route_ssh(struct plan *plan)
{
	auto_free char *config = realpath(SSH_CONFIG, NULL);
	struct plan_mount *step;

	/* Unlike GIT_SSH_COMMAND, this yields to a repository's core.sshCommand. */
	if (!env_get(plan->env.v, "GIT_SSH"))
		env_set(&plan->env, "GIT_SSH", INSIDE_LIBEXEC "/sjail-ssh");
	if (!config || !plan_shows_host(plan_covering(plan, config)))
		return;
	step = plan_add(plan, MOUNT_FILE, config, "sends ssh through the proxy");
	step->mode = 0644;
	step->flags = MOUNT_OPTIONAL;
	buf_add_str(&step->data, "Host * !localhost !127.0.0.1 !::1\n"
				 "\tProxyCommand " INSIDE_LIBEXEC "/sjail-connect %h %p\n");
}

int proxy_prepare(struct plan *plan, const struct policy *policy, char *const *outside_env,
		  bool in_job, int *state, struct err *err)
{
	auto_free char *url = xasprintf("http://127.0.0.1:%d", INSIDE_PROXY_PORT);

	if (proxy_hide_sources(plan, policy, err) < 0)
		return -1;
	proxy_set_variables(&plan->env, url);
	route_ssh(plan);
	return proxy_offer(plan, policy, outside_env, in_job, state, err);
}

void proxy_env(struct strv *env, const struct policy *policy, char *const *outside_env)
{
	auto_strv struct strv names = { 0 };

	/* For a site's proxy, for AWS profiles, and for commands that ask a keyring or Kerberos. */
	strv_split(&names,
		   "http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY "
		   "NO_PROXY AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE "
		   "DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR KRB5CCNAME",
		   " ");
	credential_variables(policy, &names);
	strv_each(name, &names)
		if (env_get(outside_env, *name))
			env_set(env, *name, env_get(outside_env, *name));
	env_set(env, "PATH", "/usr/bin:/bin");
	env_set(env, "HOME", policy->home);
	env_set(env, "USER", policy->user);
	env_set(env, "LOGNAME", policy->user);
}
