#include "jail/supervisor/instance.h"

#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "fence/fence.h"
#include "jail/backend/additive.h"
#include "jail/backend/backend.h"
#include "jail/seccomp/filter.h"
#include "jail/supervisor/grant_follower.h"
#include "jail/supervisor/lost_mounts.h"
#include "plan/proxy_setup.h"
#include "policy/helper_env.h"

static int choose_network(struct jail *jail, struct err *err)
{
	const struct policy *policy = jail->spec->policy;
	enum plan_network wanted = jail->spec->plan->network;

	if (wanted == PLAN_NET_HOST) {
		jail->network = NETWORK_HOST;
	} else if (wanted == PLAN_NET_PRIVATE) {
		jail->network = NETWORK_OWN;
	} else if (jail->spec->in_job ? fence_suits_job(policy, jail->spec->helper_env) :
					fence_available(err) == 0) {
		jail->network = NETWORK_FENCED;
	} else if (jail->spec->in_job) {
		jail->network = policy->net.unfenced_jobs && !jail->spec->plan->proxy ?
					NETWORK_HOST :
					NETWORK_OWN;
	} else {
		err_prefix(err, "cannot use --net cluster");
		return err_remedy(err, "use --net proxy, and list hosts under network.direct");
	}
	return 0;
}

static int prepare_helpers(struct jail *jail, struct err *err)
{
	const struct jail_spec *spec = jail->spec;
	struct helper *proxy = &jail->helpers->list[HELPER_PROXY];

	strv_extend(&jail->helpers->list[HELPER_CHAPERON].env, spec->helper_env);
	if (!spec->plan->proxy)
		return 0;
	proxy_env(&proxy->env, spec->policy, spec->outside_env);
	/* It opens these nodes, so they never come from the caller's variables. */
	if (spec->in_job)
		env_set(&proxy->env, HELPER_NODES_VARIABLE,
			env_get(spec->helper_env, HELPER_NODES_VARIABLE) ?: "");
	proxy->state = take_fd(&spec->plan->kit->state);
	return proxy_write_logins(spec->plan, spec->policy, err);
}

/* It takes the fence's place, so the jail also ends if it does. */
static int start_relay(struct jail *jail, struct err *err)
{
	const struct fence_spec relay = { .policy = jail->spec->policy,
					  .helper_env = jail->spec->helper_env,
					  .in_job = jail->spec->in_job,
					  .private = true,
					  .proxy = -1 };
	pid_t pid;

	if (!jail_needs_relay(jail) || !jail->namespace_count)
		return 0;
	pid = fence_relay_start(&relay, jail->namespaces[jail->namespace_count - 1], err);
	jail->fence_pid = pid < 0 ? 0 : pid;
	return pid < 0 ? -1 : 0;
}

static void hand_over_listeners(struct jail *jail)
{
	struct helper *list = jail->helpers->list;

	list[HELPER_CHAPERON].listener = take_fd(&jail->chaperon_listener);
	list[HELPER_PROXY].listener = take_fd(&jail->proxy_listener);
	list[HELPER_PROXY].framed = jail->network == NETWORK_FENCED;
}

int jail_start(struct jail *jail, const struct jail_spec *spec, struct err *err)
{
	const struct policy *policy = spec->policy;

	*jail = (struct jail){ .spec = spec,
			       .launch = LAUNCH_EMPTY,
			       .helpers = xcalloc(1, sizeof(*jail->helpers)),
			       .chaperon_listener = -1,
			       .channel_listener = -1,
			       .proxy_listener = -1,
			       .control = -1,
			       .fence = -1,
			       .follower = -1,
			       .root = -1,
			       .stage.fd = -1,
			       .reaper = -1,
			       .log = -1 };
	helpers_init(jail->helpers, policy);
	if (geteuid() == 0) {
		err_set(err,
			"refusing to run as root: file permissions would not hold in the jail");
		return err_remedy(err, "run sjail as an ordinary user");
	}
	additive_build(&jail->built, spec->plan);
	if (choose_network(jail, err) < 0 || prepare_helpers(jail, err) < 0 ||
	    backend_start(jail, err) < 0 || jail_start_fence(jail, NULL, err) < 0 ||
	    start_relay(jail, err) < 0 || lost_mounts_start(jail, err) < 0 ||
	    grant_follower_start(jail, err) < 0)
		return -1;
	hand_over_listeners(jail);
	jail->launch.processes = jail_processes(spec);
	jail->launch.memory_mb = jail_memory_mb(spec);
	jail->launch.fence = jail->fence;
	return 0;
}

int jail_reap(struct jail *jail, struct err *err)
{
	helpers_reap(jail->helpers);
	if (!jail->fence_pid || waitpid(jail->fence_pid, NULL, WNOHANG) == 0)
		return 0;
	jail->fence_pid = 0;
	err_set(err, "the jail's network fence ended, so the jail was ended too");
	return err_remedy(err, "start it again");
}

void jail_stop(struct jail *jail)
{
	backend_stop(jail);
	grant_follower_finish(jail);
	lost_mounts_finish(jail);
	fd_release(&jail->root);
	plan_free(&jail->built);
	helpers_end(jail->helpers);
	free(take_ptr(&jail->helpers));
	launch_free(&jail->launch);
}

int jail_probe(const struct jail_spec *spec, enum backend_name name, enum backend_name *chosen,
	       struct err *err)
{
	struct policy policy = *spec->policy;
	struct jail_spec changed = *spec;
	struct signal_state signals;
	struct jail jail;
	int result;

	policy.backend = name;
	changed.policy = &policy;
	signals_hold(&signals);
	result = jail_start(&jail, &changed, err);
	*chosen = result == 0 ? jail.backend_name : BACKEND_AUTO;
	jail_stop(&jail);
	signals_restore(&signals);
	return result;
}

const char *jail_backend_text(enum backend_name name)
{
	const struct backend *backend = backend_get(name);

	return backend ? backend->name : "auto";
}

const char *const *jail_differences(enum backend_name name)
{
	static const char *const none[] = { NULL };
	const struct backend *backend = backend_get(name);

	return backend && backend->differences ? backend->differences : none;
}
