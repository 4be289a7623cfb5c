/*
 * Runs outside the jail. The destination is the jail's choice, and is only compared. Which hosts
 * are the cluster's comes from Slurm and the kernel; while that is unknown, no login port opens.
 */
#include "fence/logins.h"

#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/nodes.h"
#include "fence/service.h"
#include "policy/helper_env.h"
#include "policy/hostaddr.h"

#define SSHD_CONFIGS "/etc/ssh/sshd_config{,.d/*.conf}"
#define SSHD_CONFIG_BYTES_MAX (1U << 20)
#define HOSTS_MAX_AGE_MS 300000

static struct strv sshd_ports;

static void add_sshd_port(const char *line)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, line, " \t\r=\"");
	if (words.n < 2)
		return;
	if (strcasecmp(words.v[0], "Port") == 0)
		strv_push(&sshd_ports, words.v[1]);
	/* Only HOST:PORT and [ADDRESS]:PORT have one; a bare IPv6 address has more colons. */
	if (strcasecmp(words.v[0], "ListenAddress") == 0) {
		const char *colon = strchr(strchr(words.v[1], ']') ?: words.v[1], ':');

		if (colon)
			strv_push(&sshd_ports, colon + 1);
	}
}

static void read_sshd_ports(void)
{
	glob_t files = { 0 };

	(void)glob(SSHD_CONFIGS, GLOB_BRACE, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		auto_strv struct strv lines = { 0 };
		auto_buf struct buf text = { 0 };

		if (file_read(AT_FDCWD, files.gl_pathv[i], &text, SSHD_CONFIG_BYTES_MAX) == 0)
			strv_split(&lines, buf_str(&text), "\n");
		strv_each(line, &lines)
			add_sshd_port(*line);
	}
	globfree(&files);
}

void logins_read_ports(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_sshd_ports);
}

bool port_is_login(unsigned int port)
{
	unsigned long long number;

	if (port == 22 || port == 23 || (port >= 512 && port <= 514))
		return true;
	logins_read_ports();
	strv_each(text, &sshd_ports)
		if (text_to_uint(*text, PORT_MAX, &number) && number == port)
			return true;
	return false;
}

static int fetch_hosts(const struct fence_spec *spec, struct places *list, struct err *err)
{
	const char *submit_host = spec->policy->submit_host;

	if (submit_host)
		places_add_resolved(list, submit_host, 0);
	return nodes_fetch(spec, "hosts", list, err);
}

/* Returns 1 if it is the submit host or one of Slurm's, 0 if not, and -1 if Slurm did not say. */
static int is_listed(const struct fence_spec *spec, const char *name, const struct address *address)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct places hosts;
	static long long stale_at;
	struct err ignored;
	hold_lock(&lock);

	if (clock_ms() >= stale_at) {
		places_free(&hosts);
		if (fetch_hosts(spec, &hosts, &ignored) < 0)
			return -1;
		stale_at = clock_ms() + HOSTS_MAX_AGE_MS;
	}
	places_each(place, &hosts)
	{
		if ((place->name && strcasecmp(place->name, name) == 0) ||
		    (address && address_equal(&place->address, address)))
			return 1;
	}
	return 0;
}

bool address_is_neighbour(const struct address *address, bool in_doubt)
{
	struct ifaddrs *interfaces;
	bool found = false;

	if (getifaddrs(&interfaces) < 0)
		return in_doubt;
	for (const struct ifaddrs *item = interfaces; item && !found; item = item->ifa_next) {
		struct address own, mask;
		unsigned int port, prefix = 0;

		if (!item->ifa_addr || !item->ifa_netmask ||
		    !address_from_socket(&own, &port, item->ifa_addr) ||
		    !address_from_socket(&mask, &port, item->ifa_netmask))
			continue;
		for (unsigned int i = 0; i < address_bits(&mask) / 8; i++)
			prefix += (unsigned int)__builtin_popcount(mask.bytes[i]);
		found = address_in_range(address, &own, prefix);
	}
	freeifaddrs(interfaces);
	return found;
}

/* Only the site knows that a neighbour is no login node: it says so with a rule for it alone. */
static bool site_names(const struct rules *list, const struct destination *to)
{
	struct hostrule parsed;
	struct err ignored;

	rules_each(rule, list)
		if (rule->layer == LAYER_SITE && !strpbrk(rule->value, "*/") &&
		    hostrule_parse(&parsed, rule->value, &ignored) == 0 &&
		    parsed.port_low == parsed.port_high &&
		    hostrule_matches(&parsed, to->host, to->port))
			return true;
	return false;
}

static bool is_open_or_grantable(struct verdict verdict)
{
	return verdict.kind == VERDICT_ALLOWED || verdict.kind == VERDICT_UNLISTED ||
	       verdict.kind == VERDICT_NEEDS_NAMING;
}

struct verdict logins_decide(const struct policy *policy, char *const *helper_env,
			     const struct destination *to)
{
	const struct fence_spec spec = { .policy = policy, .helper_env = helper_env };
	const struct address *given = to->host->is_address ? &to->host->address : to->resolved;
	const struct address address = given ? address_unwrapped(given) : (struct address){ 0 };
	const struct verdict verdict = hostrule_decide(policy, to);
	int listed;

	if (!is_open_or_grantable(verdict) || !port_is_login(to->port))
		return verdict;
	if (streq(to->host->name, "localhost") || (given && nodes_is_this_host(&spec, &address)))
		return (struct verdict){ VERDICT_CLUSTER_LOGIN, NULL };
	listed = is_listed(&spec, to->host->name, given ? &address : NULL);
	if (listed != 0)
		return (struct verdict){ listed > 0 ? VERDICT_CLUSTER_LOGIN :
						      VERDICT_CLUSTER_UNKNOWN,
					 NULL };
	/* Slurm does not know the other login nodes, but they share a network with its hosts. */
	if (given && policy->slurm.enabled && address_is_neighbour(&address, true) &&
	    !site_names(&policy->net.allow, to) && !site_names(&policy->net.direct, to))
		return (struct verdict){ VERDICT_NEIGHBOUR_LOGIN, NULL };
	return verdict;
}

struct verdict logins_decide_typed(const struct policy *policy, const struct destination *to)
{
	auto_places struct places found = { 0 };
	auto_strv struct strv env = { 0 };
	struct destination resolved = *to;

	helper_env_make(&env, policy, environ);
	if (port_is_login(to->port))
		places_add_resolved(&found, to->host->name, to->port);
	places_each(place, &found)
	{
		struct verdict verdict;

		resolved.resolved = &place->address;
		verdict = logins_decide(policy, strv_array(&env), &resolved);
		if (verdict_closes_login(verdict))
			return verdict;
	}
	return logins_decide(policy, strv_array(&env), to);
}

int logins_remedy(struct verdict verdict, struct err *err)
{
	if (verdict.kind == VERDICT_CLUSTER_UNKNOWN)
		return err_remedy(err, "try again when `sinfo` works");
	if (verdict.kind == VERDICT_NEIGHBOUR_LOGIN)
		return err_remedy(err,
				  "if it is no part of the cluster, ask your administrator to list "
				  "its HOST:PORT in the site's network.allow; " LOGIN_WARNING);
	return err_remedy(err, "use `srun -w NODE COMMAND`, which runs in the jail on that node");
}
