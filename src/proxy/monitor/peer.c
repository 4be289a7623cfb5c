/*
 * Runs outside the jail, in the proxy's monitor. The host and port are the jail's choice. It opens
 * nothing that the jail could not connect to by itself, and looks up no name of the jail's making.
 */
#include "proxy/monitor/peer.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "base/mem.h"
#include "fence/nodes.h"
#include "fence/reach.h"
#include "policy/helper_env.h"
#include "proxy/http_text.h"
#include "proxy/monitor/dial.h"

#define FIRST_UNPRIVILEGED_PORT 1024

static void describe_jail(struct fence_spec *spec, const struct policy *policy)
{
	static const char *const names[] = { HELPER_NODES_VARIABLE, "SLURM_JOB_ID",
					     "SLURMD_NODENAME" };
	static struct strv env;
	bool in_job = getenv(HELPER_NODES_VARIABLE);

	helper_env_make(&env, policy, environ);
	for (size_t i = 0; in_job && i < ARRAY_LEN(names); i++)
		if (getenv(names[i]))
			env_set(&env, names[i], getenv(names[i]));
	*spec = (struct fence_spec){ policy, strv_array(&env), .in_job = in_job, .proxy = -1 };
}

static const struct fence_spec *jail_spec(const struct policy *policy)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct fence_spec spec;

	pthread_mutex_lock(&lock);
	if (!spec.policy)
		describe_jail(&spec, policy);
	pthread_mutex_unlock(&lock);
	return &spec;
}

static bool find_node(const struct fence_spec *spec, const struct host *host, struct places *found)
{
	const struct address *address = &host->address;
	auto_free char *failure = NULL;

	if (!host->is_address)
		return reach_find_node(spec, host->name, found);
	places_add(found, NULL, address, 0);
	return nodes_have_address(spec, address, &failure) ||
	       (spec->in_job &&
		(nodes_is_this_host(spec, address) || nodes_is_submit_host(spec, address)));
}

bool peer_open(const struct proxy *proxy, const struct route *route, int *server, struct err *err)
{
	const struct fence_spec *spec = jail_spec(proxy->policy);
	auto_free char *target = host_format(&route->host, route->port);
	auto_places struct places found = { 0 };
	struct addresses allowed = { 0 };
	struct err why = { 0 };
	size_t index;

	if ((!spec->in_job && spec->policy->net.mode != NET_CLUSTER) ||
	    route->port < FIRST_UNPRIVILEGED_PORT || !find_node(spec, &route->host, &found))
		return false;
	places_each(place, &found)
	{
		if (allowed.n < ADDRESSES_MAX &&
		    reach_judge(spec, &place->address, route->port, &why) == 0)
			allowed.v[allowed.n++] = place->address;
	}
	if (!allowed.n && why.cause[0]) {
		route_deny(proxy, route, why.cause, err);
		err_remedy(err, "%s", why.remedy);
		return true;
	}
	errno = ECONNREFUSED;
	*server = allowed.n ? dial_any(&allowed, route->port, &index) : -1;
	if (*server < 0)
		http_fault(err, 502, "cannot reach %s: %s", target, strerror(errno));
	return true;
}
