/* How a jail's programs find sjail-proxy. */
#include "base/mem.h"
#include "plan/draft.h"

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

void draft_proxy(struct draft *draft)
{
	auto_free char *url = xasprintf("http://127.0.0.1:%d", INSIDE_PROXY_PORT);

	proxy_set_variables(&draft->plan->env, url);
	route_ssh(draft->plan);
}
