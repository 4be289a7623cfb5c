#include "fence/reach.h"

#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/listeners.h"
#include "fence/logins.h"
#include "fence/monitor.h"
#include "fence/nodes.h"
#include "fence/service.h"

#define FIRST_UNPRIVILEGED_PORT 1024
#define DIRECT_MAX_AGE_MS 60000
#define REFUSALS_AUDITED_MAX 1000 /* different ones, in the life of a jail */
#define REFUSALS_EXPLAINED_MAX 10
#define PEERS_REMEMBERED_MAX 65536 /* beyond them, each connection is audited */

static struct directory direct = DIRECTORY_INIT(reach_list_direct);

static bool is_new_refusal(const char *target, bool *last)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct strv seen;
	hold_lock(&lock);

	if (seen.n == REFUSALS_AUDITED_MAX || strv_has(&seen, target))
		return false;
	strv_push(&seen, target);
	*last = seen.n == REFUSALS_AUDITED_MAX;
	return true;
}

bool reach_audit(const struct fence_spec *spec, const char *event, const char *target,
		 const char *denied)
{
	auto_frame struct frame answer = { 0 };
	auto_buf struct buf fields = { 0 };
	struct err err = { 0 };
	bool last = false;

	if (denied && !is_new_refusal(target, &last))
		return false;
	wire_put_str(&fields, event);
	wire_put_str(&fields, target);
	wire_put_str(&fields, !denied ? "" : *denied ? denied : "refused");
	wire_put_int(&fields, last);
	return monitor_ask(spec, MONITOR_AUDIT, &fields, -1, &answer, &err) == 0 || denied;
}

/* The program will only say "Operation not permitted", so the reason goes to its stderr. */
static void explain(const struct call *call, const struct err *why)
{
	static atomic_int explained;
	auto_fd int fd = -1;
	struct stat st;

	if (++explained > REFUSALS_EXPLAINED_MAX)
		return;
	if (call->door) {
		(void)snprintf(call->door->reply.note, sizeof(call->door->reply.note),
			       "sjail: %.600s\n%s%.400s%s", why->cause,
			       *why->remedy ? "  fix: " : "", why->remedy,
			       *why->remedy ? "\n" : "");
		return;
	}
	fd = call_take_fd(call, STDERR_FILENO);
	if (fd < 0 || fstat(fd, &st) < 0)
		return;
	if ((S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode) || isatty(fd) ||
	     socket_option(fd, SO_DOMAIN) == AF_UNIX) &&
	    fd_wait(fd, POLLOUT, 0) > 0)
		err_report(fd, "sjail", why);
}

static char *format_target(const struct address *address, unsigned int port)
{
	struct host host = { .is_address = true, .address = *address };

	address_format(address, host.name);
	return host_format(&host, port);
}

int reach_list_direct(const struct fence_spec *spec, struct places *list, struct err *err)
{
	int result = 0;

	rules_each(rule, &spec->policy->net.direct) {
		size_t before = list->n;
		unsigned int port = 0;
		struct host host;

		if (host_parse_port(&host, &port, rule->value, err) == 0 && port)
			places_add_resolved(list, host.name, port);
		if (list->n == before)
			result = err_set(err, "%s, of network.direct, has no address", rule->value);
	}
	return result;
}

char *reach_direct_refusal(const struct fence_spec *spec, const struct place *place)
{
	struct err err = { 0 };
	struct host host;
	struct destination to = { .host = &host,
				  .port = place->port,
				  .resolved = &place->address,
				  .own_address = nodes_is_this_host(spec, &place->address),
				  .slurm_ports = nodes_slurm_ports(spec, &err) };
	struct verdict verdict;

	if (!to.slurm_ports || host_parse(&host, place->name, strlen(place->name), &err) < 0)
		return xstrdup(err.cause);
	verdict = logins_decide(spec->policy, spec->helper_env, &to);
	return verdict.kind == VERDICT_ALLOWED ? NULL : verdict_reason(verdict);
}

/* Looking at the rules first keeps a slow name server from stalling other connections. */
static bool direct_mentions(const struct fence_spec *spec, const char *name, unsigned int port)
{
	rules_each(rule, &spec->policy->net.direct) {
		unsigned int listed = 0;
		struct err err = { 0 };
		struct host host;

		if (host_parse_port(&host, &listed, rule->value, &err) == 0 &&
		    (name ? streq(host.name, name) : listed == port))
			return true;
	}
	return false;
}

static bool direct_allows(const struct fence_spec *spec, const struct address *address,
			  unsigned int port, struct err *why)
{
	const struct lookup lookup = { place_has_address, .address = address, .port = port };
	auto_places struct places found = { 0 };

	if (!direct_mentions(spec, NULL, port) || !directory_find(&direct, spec, &lookup, &found))
		return false;
	places_each(place, &found)
	{
		auto_free char *refusal = reach_direct_refusal(spec, place);
		auto_free char *target = format_target(address, port);

		if (!refusal && reach_audit(spec, "connect", target, NULL))
			return true;
		err_set(why, "%s", refusal ?: "it cannot be recorded in the audit log");
	}
	return false;
}

static int refuse_login(struct err *why)
{
	const struct verdict verdict = { .kind = VERDICT_CLUSTER_LOGIN };
	auto_free char *reason = verdict_reason(verdict);

	err_set(why, "%s", reason);
	return logins_remedy(verdict, why);
}

static int check_port(const struct fence_spec *spec, unsigned int port, struct err *why)
{
	const struct strv *slurm_ports;

	if (port_is_login(port))
		return refuse_login(why);
	if (port < FIRST_UNPRIVILEGED_PORT)
		return err_set(why, "ports below %d are closed on the cluster's hosts",
			       FIRST_UNPRIVILEGED_PORT);
	slurm_ports = nodes_slurm_ports(spec, why);
	if (!slurm_ports)
		return -1;
	if (!port_is_slurm(port, slurm_ports))
		return 0;
	err_set(why, "that port is Slurm's");
	return err_remedy(why, "use Slurm's commands, which work inside the sandbox");
}

static bool is_cut_off_from_login(const struct fence_spec *spec)
{
	return spec->in_job && spec->policy->net.mode != NET_CLUSTER;
}

/* A worker's log is often /dev/null, and the person who waits for it is at the login jail. */
static int refuse_worker(const struct fence_spec *spec, const char *cause, struct err *why)
{
	auto_frame struct frame answer = { 0 };

	(void)monitor_ask(spec, MONITOR_ALERT, NULL, -1, &answer, why);
	err_set(why, "%s", cause);
	return err_remedy(why, "start the login jail with `sjail --net cluster`");
}

/* A login jail's name is 127.0.1.1 inside it. On Debian a node's own name can be that too. */
static bool is_login_jails_address(const struct fence_spec *spec, const struct address *address)
{
	static const struct address inside = { AF_INET, { 127, 0, 1, 1 } };
	const char *node = env_get(spec->helper_env, "SLURMD_NODENAME");
	auto_places struct places own = { 0 };

	if (!node || !address_equal(address, &inside))
		return false;
	places_add_resolved(&own, node, 0);
	places_each(place, &own) if (address_equal(&place->address, &inside)) return false;
	return true;
}

/* Returns 0, -1 with @why filled, or -ECONNREFUSED. */
static int check_this_host(const struct fence_spec *spec, const struct address *address,
			   unsigned int port, struct err *why)
{
	enum listener listener = listeners_find_in_project(spec, address, port);

	if (listener == LISTENER_OWN || listener == LISTENER_PROJECT)
		return 0;
	if (listener == LISTENER_NONE && is_cut_off_from_login(spec) &&
	    is_login_jails_address(spec, address))
		return refuse_worker(spec, "that is the login jail's address only inside that jail",
				     why);
	if (listener == LISTENER_NONE)
		return -ECONNREFUSED;
	if (port_is_login(port))
		return refuse_login(why);
	if (spec->in_job && !spec->private && check_port(spec, port, why) < 0)
		return -1;
	/* The login jail records no listeners, so its host is open as it is from elsewhere. */
	if (listener == LISTENER_FOREIGN && spec->in_job && !spec->private &&
	    !is_cut_off_from_login(spec) && nodes_is_submit_host(spec, address))
		return 0;
	err_set(why, "a process outside the sandbox listens there");
	return err_remedy(why, "start the server inside, or list it in network.direct, which lets "
			       "the jail use a process outside it");
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(left, right);
}

/* Only the first connection to a port of a peer is recorded, and none is made before that. */
static int audit_peer(const struct fence_spec *spec, const struct address *address,
		      unsigned int port, struct err *why)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static void *seen;
	static size_t count;
	auto_free char *target = format_target(address, port);
	hold_lock(&lock);

	if (tfind(target, &seen, compare_texts))
		return 0;
	if (!reach_audit(spec, "connect", target, NULL))
		return err_set(why, "it cannot be recorded in the audit log");
	if (count < PEERS_REMEMBERED_MAX && tsearch(take_ptr(&target), &seen, compare_texts))
		count++;
	return 0;
}

static int check_other_host(const struct fence_spec *spec, const struct address *address,
			    unsigned int port, struct err *why)
{
	auto_free char *failure = NULL;

	if (nodes_have_address(spec, address, &failure))
		return check_port(spec, port, why) < 0 ? -1 : audit_peer(spec, address, port, why);
	if (is_cut_off_from_login(spec) && nodes_is_submit_host(spec, address))
		return check_port(spec, port, why) < 0 ?
			       -1 :
			       refuse_worker(spec,
					     "only the jobs of a jail in cluster mode reach "
					     "the login node",
					     why);
	if (failure)
		return err_set(why, "%s", failure);
	if (spec->private)
		err_set(why, "network.direct does not list it");
	else
		err_set(why, "it is not a node of %s, and network.direct does not list it",
			spec->policy->net.mode == NET_CLUSTER ? "the project's jobs" : "this job");
	if (port_is_login(port))
		return err_remedy(
			why,
			"for a node, use `srun -w NODE COMMAND`; for a host beyond the cluster, "
			"list it in network.direct, though " LOGIN_WARNING);
	return err_remedy(
		why, "%slist the host and port in network.direct%s",
		spec->proxy >= 0 ? "go through $https_proxy, or " : "",
		spec->policy->net.mode == NET_CLUSTER ?
			"" :
			"; `sjail --net cluster` joins the login node and the project's jobs");
}

int reach_judge(const struct fence_spec *spec, const struct address *address, unsigned int port,
		struct err *why)
{
	return nodes_is_this_host(spec, address) ? check_this_host(spec, address, port, why) :
						   check_other_host(spec, address, port, why);
}

int reach_check(const struct fence_spec *spec, const struct call *call,
		const struct address *address, unsigned int port)
{
	struct err why = { 0 }, why_not_direct = { 0 };
	auto_free char *target = NULL;
	int result;

	if (direct_allows(spec, address, port, &why_not_direct))
		return 0;
	result = reach_judge(spec, address, port, &why);
	if (result != -1)
		return result;
	if (why_not_direct.cause[0])
		why = why_not_direct;
	target = format_target(address, port);
	if (reach_audit(spec, "connect", target, why.cause)) {
		err_prefix(&why, "the connection to %s is refused", target);
		explain(call, &why);
	}
	return -EPERM;
}

bool reach_find_node(const struct fence_spec *spec, const char *name, struct places *found)
{
	/* The submit host has a name even while out of reach, so that a connection is told why. */
	return nodes_find_name(spec, name, found) ||
	       (spec->in_job && nodes_find_submit_host(spec, name, found));
}

void reach_resolve(const void *spec, const char *name, struct places *found)
{
	const struct lookup lookup = { place_has_name, .name = name,
				       .max_age_ms = DIRECT_MAX_AGE_MS };

	if (direct_mentions(spec, name, 0))
		directory_find(&direct, spec, &lookup, found);
	else if (!reach_find_node(spec, name, found))
		reach_audit(spec, "resolve", name, "it is no node, and not in network.direct");
}
