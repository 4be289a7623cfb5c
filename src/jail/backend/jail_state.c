#include "jail/backend/jail_state.h"

#include <sys/socket.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/path.h"
#include "fence/fence.h"
#include "jail/backend/mountpoint.h"
#include "policy/helper_env.h"

int jail_listen(const struct jail *jail, int dir, struct err *err)
{
	if (jail->chaperon_listener >= 0 &&
	    mountpoint_listen(jail->chaperon_listener, dir, path_base(INSIDE_CHAPERON)) < 0)
		return err_errno(err, "cannot listen at %s", INSIDE_CHAPERON);
	if (mountpoint_listen(jail->channel_listener, dir, CHANNEL_SOCKET) < 0)
		return err_errno(err, "cannot listen at %s", INSIDE_CHANNEL);
	return 0;
}

int jail_start_fence(struct jail *jail, const struct fence_hooks *hooks, struct err *err)
{
	const struct jail_spec *spec = jail->spec;
	struct fence_spec fence = { .policy = spec->policy,
				    .in_job = spec->in_job,
				    .private = spec->plan->network == PLAN_NET_PRIVATE,
				    .hooks = hooks };
	auto_strv struct strv env = { 0 };
	int ends[2] = { -1, -1 };
	pid_t pid;

	if (jail->network != NETWORK_FENCED || jail->fence_pid)
		return 0;
	if (spec->plan->proxy && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot connect the fence to the proxy");
	jail->proxy_listener = ends[0];
	fence.proxy = ends[1];
	strv_extend(&env, spec->helper_env);
	if (spec->step_dir)
		env_set(&env, HELPER_STEP_VARIABLE, spec->step_dir);
	fence.helper_env = strv_array(&env);
	pid = fence_start(&fence, &jail->fence, err);
	fd_release(&ends[1]);
	if (pid < 0)
		return -1;
	jail->fence_pid = pid;
	return 0;
}

bool jail_needs_relay(const struct jail *jail)
{
	return jail->network == NETWORK_OWN && jail->spec->policy->net.direct.n;
}

static int64_t limit_here(const struct jail_spec *spec, int64_t everywhere, int64_t login)
{
	if (spec->in_job || login <= 0)
		return everywhere;
	return everywhere > 0 && everywhere < login ? everywhere : login;
}

int64_t jail_memory_mb(const struct jail_spec *spec)
{
	return limit_here(spec, spec->policy->limits.memory_mb,
			  spec->policy->limits.login.memory_mb);
}

int64_t jail_processes(const struct jail_spec *spec)
{
	return limit_here(spec, spec->policy->limits.processes,
			  spec->policy->limits.login.processes);
}
