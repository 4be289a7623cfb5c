/* How a jail's programs find sjail-proxy. */
#include <sys/utsname.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/draft.h"

#define SSH_CONFIG "/etc/ssh/ssh_config"
#define SSH_CONFIG_MAX (1U << 20)

/* The first value of a setting counts, so this goes before the site's. */
static void route_ssh(struct plan *plan)
{
	auto_free char *config = realpath(SSH_CONFIG, NULL);
	struct plan_mount *step;

	/* Unlike GIT_SSH_COMMAND, this yields to a repository's core.sshCommand. */
	if (!env_get(plan->env.v, "GIT_SSH"))
		env_set(&plan->env, "GIT_SSH", INSIDE_LIBEXEC "/sjail-ssh");
	if (!config || !plan_shows_host(plan_mount_at(plan, config)))
		return;
	step = plan_add(plan, MOUNT_FILE, config, "sends ssh through the proxy");
	step->mode = 0644;
	step->flags = MOUNT_OPTIONAL;
	buf_add_str(&step->data, "Host * !localhost !127.0.0.1 !::1\n"
				 "\tProxyCommand " INSIDE_LIBEXEC "/sjail-connect %h %p\nHost *\n");
	(void)resolve_read(config, &step->data, SSH_CONFIG_MAX);
}

/* The proxy cannot reach a server in the step's network namespace. A rule means one outside it. */
static void bypass_own_name(struct draft *draft)
{
	struct strv *env = &draft->plan->env;
	struct utsname system;

	if (uname(&system) < 0)
		return;
	rules_each(rule, &draft->policy->net.allow)
		if (starts_with(rule->value, system.nodename))
			return;
	env_setf(env, "NO_PROXY", "%s,%s", env_get(env->v, "no_proxy"), system.nodename);
	env_set(env, "no_proxy", env_get(env->v, "NO_PROXY"));
}

void draft_proxy(struct draft *draft)
{
	auto_free char *url = xasprintf("http://127.0.0.1:%d", INSIDE_PROXY_PORT);

	proxy_set_variables(&draft->plan->env, url);
	if (draft->job && draft->job->isolated)
		bypass_own_name(draft);
	route_ssh(draft->plan);
}
