#include "proxy/monitor/route.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/logins.h"
#include "policy/audit.h"
#include "policy/grants.h"
#include "policy/helper_env.h"
#include "proxy/http_text.h"
#include "proxy/limits.h"
#include "proxy/monitor/dial.h"
#include "proxy/monitor/peer.h"

#define PORT_LIST_BYTES_MAX 65536
#define LOGGED_PATH_MAX 200

/* One attempt to reach a host. */
struct trial {
	const struct proxy *proxy;
	struct route *route;
	struct rules grants;
	struct destination to;
	const char *objection; /* to to.request, or NULL */
	struct strv helper_env;
	struct json_object *fields; /* for the audit record */
};

static void trial_free(struct trial *trial)
{
	grants_free(&trial->grants);
	strv_free(&trial->helper_env);
	json_object_put(trial->fields);
}
#define auto_trial __attribute__((cleanup(trial_free)))

int route_record(const struct proxy *proxy, const struct route *route, const char *event,
		 struct json_object *fields, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	auto_free char *target =
		route->host.name[0] ? host_format(&route->host, route->port) : NULL;
	int result;

	json_add_text(fields, "protocol", route->protocol);
	json_add_text(fields, "target", target);
	if (target) {
		json_add_text(fields, "host", route->host.name);
		json_add_int(fields, "port", route->port);
	}
	if (!json_get_str(fields, "verdict"))
		json_add_text(fields, "verdict", "allowed");
	if (!proxy->policy->audit.syslog)
		return audit_write_bounded(proxy->policy, event, fields, err);
	/* A process has only one connection to syslog. */
	pthread_mutex_lock(&lock);
	result = audit_write_bounded(proxy->policy, event, fields, err);
	pthread_mutex_unlock(&lock);
	return result;
}

void route_add_request(struct json_object *fields, const char *method, const char *target)
{
	size_t len = strcspn(target, "?");
	auto_free char *path = xstrndup(target, len < LOGGED_PATH_MAX ? len : LOGGED_PATH_MAX);

	json_add_text(fields, "method", method);
	json_add_text(fields, "path", path);
}

void route_record_fault(const struct proxy *proxy, const struct route *route,
			const struct err *fault)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct err ignored;

	json_add_text(fields, "verdict", "refused");
	json_add_text(fields, "reason", fault->cause);
	route_record(proxy, route, "connect", fields, &ignored);
}

static int deny(const struct route *route, struct json_object *fields, const char *reason,
		struct err *err)
{
	auto_free char *target = host_format(&route->host, route->port);

	json_add_text(fields, "verdict", "refused");
	json_add_text(fields, "reason", reason);
	json_add_text(fields, "denied", reason);
	return http_fault(err, 403, "%s is blocked: %s", target, reason);
}

int route_deny(const struct proxy *proxy, const struct route *route, const char *reason,
	       struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct err ignored;

	deny(route, fields, reason, err);
	route_record(proxy, route, "connect", fields, &ignored);
	return -1;
}

static bool is_grantable(struct verdict verdict)
{
	return verdict.kind == VERDICT_UNLISTED || verdict.kind == VERDICT_NEEDS_NAMING ||
	       verdict.kind == VERDICT_LIMITED;
}

static char *refusal_reason(const struct trial *trial, struct verdict verdict)
{
	auto_free char *reason = verdict_reason(verdict);
	const char *objection = trial->objection;

	if (!trial->to.request || !verdict_is_limited(verdict))
		return take_ptr(&reason);
	return xasprintf("%s, which does not permit %s %s%s%s", reason, trial->to.request->method,
			 json_get_str(trial->fields, "path") ?: "", objection ? ": " : "",
			 objection ?: "");
}

/* The narrowest rule that would let the attempt through. */
static char *rule_to_grant(const struct trial *trial)
{
	auto_free char *target = host_format(&trial->route->host, trial->route->port);
	auto_free char *limit = trial->to.request ? request_limit_for(trial->to.request) : NULL;

	if (!limit)
		return hostrule_suggest(trial->proxy->policy, &trial->to);
	if (strlen(target) + strlen(limit) >= LIMITED_RULE_LENGTH_MAX)
		limit[strcspn(limit, "/") - (strchr(limit, '/') != NULL)] = '\0';
	return xasprintf("%s %s", target, limit);
}

static int refuse(struct trial *trial, struct verdict verdict, struct err *err)
{
	auto_free char *reason = refusal_reason(trial, verdict);
	auto_free char *target = rule_to_grant(trial);
	auto_buf struct buf command = { 0 };

	deny(trial->route, trial->fields, reason, err);
	if (verdict_is_limited(verdict) && verdict.rule)
		json_add_text(trial->fields, "rule", verdict.rule->value);
	if (verdict.kind == VERDICT_CEILING || verdict.kind == VERDICT_CEILING_LIMITED)
		return err_remedy(err, "only the site's administrator can change that");
	if (verdict_closes_login(verdict))
		return logins_remedy(verdict, err);
	if (!is_grantable(verdict))
		return -1;
	json_add_bool(trial->fields, "grantable", true);
	text_shell_quote(&command, target);
	return err_remedy(err,
			  "ask the user to run `sjail --grant %s` in the project, outside the "
			  "jail, or ask with `sjail --request %s --reason TEXT`%s",
			  buf_str(&command), buf_str(&command),
			  port_is_login(trial->route->port) ? "; " LOGIN_WARNING : "");
}

/* Grants are read only when they could matter, and then afresh, so they take effect at once. */
static struct verdict decide_with_grants(struct trial *trial, const struct address *resolved)
{
	const struct policy *policy = trial->proxy->policy;
	struct destination to = trial->to;
	struct verdict verdict;
	struct err ignored;

	to.resolved = resolved;
	to.own_address = resolved && dial_is_own(resolved);
	verdict = logins_decide(policy, strv_array(&trial->helper_env), &to);
	if (!(is_grantable(verdict) || verdict_is_limited(verdict)) || trial->to.grants ||
	    grants_read_bounded(policy, &trial->grants, &ignored) < 0)
		return verdict;
	to.grants = trial->to.grants = &trial->grants;
	return logins_decide(policy, strv_array(&trial->helper_env), &to);
}

/* A host that only rules with a limit allow is reached, but then each request is checked. */
static struct verdict decide(struct trial *trial, const struct address *resolved)
{
	struct verdict verdict = decide_with_grants(trial, resolved);
	struct route *route = trial->route;

	/* No login is HTTP, and ssh can show the reason only at this point. */
	if (verdict_is_limited(verdict) && !port_is_login(route->port)) {
		route->limited = trial->to.checks_requests = true;
		verdict = decide_with_grants(trial, resolved);
	}
	/* One that is not public needs more of the rules. */
	if (resolved && verdict.kind == VERDICT_ALLOWED &&
	    (!route->address[0] || address_classify(resolved) != ADDRESS_PUBLIC))
		address_format(resolved, route->address);
	return verdict;
}

static int ask_for_slurm_ports(const struct policy *policy, struct strv *ports, struct err *err)
{
	static char *const argv[] = { "sjail-chaperon", "--describe", "ports", NULL };
	auto_fd int frozen = policy_to_fd(policy, err);
	const int fds[HELPER_FD_POLICY + 1] = { -1, -1, -1, -1, [HELPER_FD_POLICY] = frozen };
	struct spawn spawn = { .path = CHAPERON_PATH, .argv = argv, .fds = fds };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf output = { 0 };
	int status;

	if (frozen < 0)
		return -1;
	helper_env_make(&env, policy, environ);
	spawn.env = strv_array(&env);
	spawn.fd_count = ARRAY_LEN(fds);
	status = spawn_capture(&spawn, &output, PORT_LIST_BYTES_MAX, CONNECT_MS, err);
	if (status > 0)
		err_set(err, "sjail-chaperon ended with status %d", status_to_exit(status));
	if (status != 0) {
		err_prefix(err, "cannot tell whether this is one of Slurm's ports");
		return err_remedy(err, "try again when Slurm answers, or run `sjail --doctor`");
	}
	strv_split(ports, buf_str(&output), "\n");
	return 0;
}

/* Once known, the list never changes. */
static const struct strv *slurm_ports(const struct policy *policy, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct strv ports;
	static bool known;
	bool usable;

	pthread_mutex_lock(&lock);
	if (!known)
		known = !policy->slurm.enabled || ask_for_slurm_ports(policy, &ports, err) == 0;
	usable = known;
	pthread_mutex_unlock(&lock);
	return usable ? &ports : NULL;
}

/* A jail is given the proxy's authority only at its start, and only if something needs it. */
static int check_authority(struct trial *trial, struct err *err)
{
	const struct route *route = trial->route;

	if (!route->limited || trial->proxy->vault || streq(route->protocol, "http"))
		return 0;
	deny(route, trial->fields,
	     "its rule has a limit, and this jail started without the means to check one", err);
	return err_remedy(err, "start the jail again");
}

/* A name that no rule allows is never looked up, or DNS would carry it out. */
static int check_name(struct trial *trial, struct err *err)
{
	unsigned int port = trial->route->port;
	struct verdict verdict;

	/* Slurm's daemons do not use the web's ports, so most jails never need to ask. */
	if (port != 80 && port != 443)
		trial->to.slurm_ports = slurm_ports(trial->proxy->policy, err);
	if (port_is_login(port))
		helper_env_make(&trial->helper_env, trial->proxy->policy, environ);
	verdict = decide(trial, NULL);
	if (verdict.kind != VERDICT_ALLOWED)
		return refuse(trial, verdict, err);
	json_add_text(trial->fields, "rule", verdict.rule->value);
	if (check_authority(trial, err) < 0)
		return -1;
	return port == 80 || port == 443 || trial->to.slurm_ports ? 0 : -1;
}

/* Keeps the addresses that policy allows. With @all, one that it does not allow is a refusal. */
static int check_addresses(struct trial *trial, struct addresses *addresses, bool all,
			   struct err *err)
{
	struct verdict refusal = { .kind = VERDICT_ALLOWED };
	size_t kept = 0;

	for (size_t i = 0; i < addresses->n; i++) {
		struct verdict verdict = decide(trial, &addresses->v[i]);

		if (verdict.kind == VERDICT_ALLOWED)
			addresses->v[kept++] = addresses->v[i];
		else
			refusal = verdict;
	}
	if (kept == 0 || (all && kept < addresses->n))
		return refuse(trial, refusal, err);
	addresses->n = kept;
	return check_authority(trial, err);
}

static int unreachable(const struct host *host, unsigned int port, struct err *err)
{
	auto_free char *target = host_format(host, port);

	err->status = err->errnum == ETIMEDOUT ? 504 : 502;
	return err_prefix(err, "cannot reach %s", target);
}

static int dial(struct trial *trial, const struct addresses *addresses, unsigned int port,
		int *server, struct err *err)
{
	char text[INET6_ADDRSTRLEN];
	size_t index = 0;

	*server = dial_any(addresses, port, &index);
	if (*server < 0)
		return err_errno(err, "connect");
	address_format(&addresses->v[index], text);
	json_add_text(trial->fields, "address", text);
	return 0;
}

static int open_direct(struct trial *trial, int *server, struct err *err)
{
	struct route *route = trial->route;
	struct addresses addresses;

	if (dial_resolve(&addresses, &route->host, err) < 0)
		return unreachable(&route->host, route->port, err);
	if (check_addresses(trial, &addresses, false, err) < 0)
		return -1;
	if (dial(trial, &addresses, route->port, server, err) < 0)
		return unreachable(&route->host, route->port, err);
	snprintf(route->address, sizeof(route->address), "%s",
		 json_get_str(trial->fields, "address"));
	return 0;
}

/* The upstream proxy resolves the name itself, and this node may be unable to. */
static int open_upstream(struct trial *trial, const struct upstream *upstream, int *server,
			 struct err *err)
{
	struct route *route = trial->route;
	auto_free char *target = host_format(&route->host, route->port);
	struct addresses addresses;

	if (upstream->fault.cause[0]) {
		*err = upstream->fault;
		return -1;
	}
	if (dial_resolve(&addresses, &route->host, err) == 0 &&
	    check_addresses(trial, &addresses, true, err) < 0)
		return -1;
	json_add_text(trial->fields, "upstream", upstream->host.name);
	if (dial_resolve(&addresses, &upstream->host, err) < 0 ||
	    dial(trial, &addresses, upstream->port, server, err) < 0) {
		unreachable(&upstream->host, upstream->port, err);
		return err_prefix(err, "the upstream proxy");
	}
	if (upstream == &trial->proxy->tunnel_upstream)
		return upstream_tunnel(upstream, *server, target, err);
	route->through = upstream;
	return 0;
}

int route_open(const struct proxy *proxy, struct route *route, int *server, struct err *err)
{
	const struct upstream *upstream =
		streq(route->protocol, "http") ? &proxy->http_upstream : &proxy->tunnel_upstream;
	auto_trial struct trial trial = {
		.proxy = proxy,
		.route = route,
		.to = { .host = &route->host, .port = route->port },
		.fields = json_object_new_object(),
	};
	int result = check_name(&trial, err);
	struct err unrecorded;

	route->through = NULL;
	if (result == 0 && upstream_serves(upstream, &route->host, route->port))
		result = open_upstream(&trial, upstream, server, err);
	else if (result == 0)
		result = open_direct(&trial, server, err);
	if (result < 0 && err->status == 403 && peer_open(proxy, route, server, err)) {
		route->limited = false;
		return *server < 0 ? -1 : 0;
	}
	if (result < 0 && err->status != 403)
		json_add_text(trial.fields, "error", err->cause);
	if (route->limited)
		json_add_bool(trial.fields, "limited", true);
	/* Before the client hears anything: no connection goes unrecorded. */
	if (route_record(proxy, route, "connect", trial.fields, &unrecorded) < 0 && result == 0) {
		*err = unrecorded;
		err->status = 503;
		result = -1;
	}
	if (result < 0)
		fd_release(server);
	return result;
}

int route_admit(const struct proxy *proxy, struct route *route,
		const struct limited_request *request, const char *objection, bool record,
		struct err *err)
{
	auto_trial struct trial trial = {
		.proxy = proxy,
		.route = route,
		.to = { &route->host, route->port, .checks_requests = true, .request = request },
		.objection = objection,
		.fields = json_object_new_object(),
	};
	struct address address;
	struct verdict verdict;
	struct err ignored;

	route_add_request(trial.fields, request->method, request->target);
	helper_env_make(&trial.helper_env, proxy->policy, environ);
	verdict = decide_with_grants(&trial,
				     address_parse(&address, route->address) ? &address : NULL);
	if (verdict.kind != VERDICT_ALLOWED) {
		refuse(&trial, verdict, err);
		route_record(proxy, route, "connect", trial.fields, &ignored);
		return -1;
	}
	json_add_text(trial.fields, "rule", verdict.rule->value);
	if (!record || route_record(proxy, route, "http", trial.fields, err) == 0)
		return 0;
	err->status = 503;
	return -1;
}
