#include "jail/instance.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "jail/backend/backend.h"
#include "jail/fence/fence.h"
#include "jail/filter.h"
#include "jail/net/setup.h"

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

void jail_helper_env(struct strv *env, const struct policy *policy, char *const *outside_env)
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

static int choose_network(struct jail *jail, struct err *err)
{
	const struct policy *policy = jail->spec->policy;
	enum plan_network wanted = jail->spec->plan->network;

	if (wanted == PLAN_NET_HOST) {
		jail->network = NETWORK_HOST;
	} else if (wanted == PLAN_NET_PRIVATE) {
		jail->network = NETWORK_OWN;
	} else if (fence_available(err) == 0) {
		jail->network = NETWORK_FENCED;
	} else if (jail->spec->in_job) {
		jail->network = policy->net.unfenced_jobs ? NETWORK_HOST : NETWORK_OWN;
	} else {
		err_prefix(err, "cannot use --net cluster");
		return err_remedy(err, "use --net proxy, and list hosts under network.direct");
	}
	return 0;
}

static int prepare_helpers(struct jail *jail, struct err *err)
{
	const struct jail_spec *spec = jail->spec;
	struct helper *proxy = &jail->helpers.list[HELPER_PROXY];

	strv_extend(&jail->helpers.list[HELPER_CHAPERON].env, spec->helper_env);
	/* On the host's own loopback, other users could spend the proxy's credentials. */
	if (jail->network == NETWORK_HOST)
		spec->plan->proxy = false;
	if (!spec->plan->proxy)
		return proxy_hide_sources(spec->plan, spec->policy, err);
	proxy_env(&proxy->env, spec->policy, spec->outside_env);
	return proxy_prepare(spec->plan, spec->policy, spec->outside_env, spec->in_job,
			     &proxy->state, err);
}

int jail_start_fence(struct jail *jail, const struct fence_hooks *hooks, struct err *err)
{
	const struct jail_spec *spec = jail->spec;
	struct helper *proxy = &jail->helpers.list[HELPER_PROXY];
	struct fence_spec fence = { .policy = spec->policy,
				    .helper_env = spec->helper_env,
				    .in_job = spec->in_job,
				    .private = spec->plan->network == PLAN_NET_PRIVATE,
				    .hooks = hooks };
	int ends[2] = { -1, -1 };
	pid_t pid;

	if (jail->network != NETWORK_FENCED || jail->fence_pid)
		return 0;
	if (spec->plan->proxy && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot connect the fence to the proxy");
	proxy->listener = ends[0];
	proxy->framed = true;
	fence.proxy = ends[1];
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

int jail_start(struct jail *jail, const struct jail_spec *spec, struct err *err)
{
	const struct policy *policy = spec->policy;

	*jail = (struct jail){ .spec = spec,
			       .launch = LAUNCH_EMPTY,
			       .control = -1,
			       .fence = -1,
			       .stage.fd = -1,
			       .warden = -1,
			       .log = -1 };
	helpers_init(&jail->helpers, policy);
	if (geteuid() == 0) {
		err_set(err,
			"refusing to run as root: file permissions would not hold in the jail");
		return err_remedy(err, "run sjail as an ordinary user");
	}
	if (choose_network(jail, err) < 0 || prepare_helpers(jail, err) < 0 ||
	    backend_start(jail, err) < 0 || jail_start_fence(jail, NULL, err) < 0 ||
	    start_relay(jail, err) < 0)
		return -1;
	jail->launch.processes =
		limit_here(spec, policy->limits.processes, policy->limits.login.processes);
	jail->launch.memory_mb = jail_memory_mb(spec);
	jail->launch.fence = jail->fence;
	return 0;
}

int jail_reap(struct jail *jail, struct err *err)
{
	helpers_reap(&jail->helpers);
	if (!jail->fence_pid || waitpid(jail->fence_pid, NULL, WNOHANG) == 0)
		return 0;
	jail->fence_pid = 0;
	err_set(err, "the jail's network fence ended, so the jail was ended too");
	return err_remedy(err, "start it again");
}

void jail_stop(struct jail *jail)
{
	backend_stop(jail);
	helpers_end(&jail->helpers);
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
	*chosen = BACKEND_AUTO;
	for (enum backend_name each = BACKEND_NATIVE; each <= BACKEND_LANDLOCK; each++)
		if (result == 0 && backend_get(each) == jail.backend)
			*chosen = each;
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
