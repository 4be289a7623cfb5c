#include "plan/proxy_setup.h"

#include "base/layout.h"
#include "base/mem.h"

#define SSH_CONFIG "/etc/ssh/ssh_config"

/* The host's own file will not do: ssh refuses its includes once they seem to be nobody's. */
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
	return proxy_plan_kit(plan, policy, outside_env, in_job, state, err);
}
