#include "fence/nodes.h"

#include <ifaddrs.h>

#include "base/mem.h"
#include "base/text.h"
#include "fence/logins.h"
#include "fence/monitor.h"
#include "fence/service.h"

#define OWN_MAX_AGE_MS 5000
/* A node stays in reach this long after the project's last job has left it. */
#define PROJECT_MAX_AGE_MS 30000
#define PROJECT_RETRY_MS 1000
#define PUBLISHED_RETRY_MS 100

static bool reaches_project(const struct fence_spec *spec)
{
	return spec->policy->net.mode == NET_CLUSTER && !spec->private &&
	       spec->policy->slurm.enabled;
}

int nodes_describe(const struct fence_spec *spec, char *what, struct strv *lines, struct err *err)
{
	if (!spec->policy->slurm.enabled)
		return 0;
	return monitor_ask_lines(spec, MONITOR_DESCRIBE, what, lines, err);
}

const struct strv *nodes_slurm_ports(const struct fence_spec *spec, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct strv ports;
	static bool known;
	hold_lock(&lock);

	known = known || nodes_describe(spec, "ports", &ports, err) == 0;
	return known ? &ports : NULL;
}

int nodes_list_own(const struct fence_spec *spec, struct places *list, struct err *err)
{
	struct ifaddrs *interfaces;

	(void)spec;
	if (getifaddrs(&interfaces) < 0)
		return err_errno(err, "cannot list this host's addresses");
	for (const struct ifaddrs *item = interfaces; item; item = item->ifa_next) {
		struct address address;
		unsigned int port;

		if (item->ifa_addr && address_from_socket(&address, &port, item->ifa_addr))
			places_add(list, NULL, &address, 0);
	}
	freeifaddrs(interfaces);
	return 0;
}

bool nodes_is_this_host(const struct fence_spec *spec, const struct address *address)
{
	static struct directory own = DIRECTORY_INIT(nodes_list_own);
	const struct lookup lookup = { place_has_address, .address = address,
				       .max_age_ms = OWN_MAX_AGE_MS };

	return address_classify(address) == ADDRESS_LOOPBACK ||
	       directory_find(&own, spec, &lookup, NULL);
}

static int fetch_published(const struct fence_spec *spec, struct places *list, struct err *err)
{
	auto_frame struct frame answer = { 0 };
	auto_strv struct strv lines = { 0 };
	struct address address;

	if (monitor_ask(spec, MONITOR_PUBLISHED, NULL, -1, &answer, err) < 0)
		return -1;
	strv_split(&lines, buf_str(&answer.body), "\n");
	strv_each(line, &lines) {
		char *host = *line;

		if (address_parse(&address, strsep(&host, "@")) && host)
			places_add(list, host, &address, 0);
	}
	return 0;
}

int nodes_fetch(const struct fence_spec *spec, char *what, struct places *list, struct err *err)
{
	auto_strv struct strv lines = { 0 };
	struct address address;

	if (nodes_describe(spec, what, &lines, err) < 0)
		return -1;
	strv_each(line, &lines) {
		char *text = *line;
		const char *name = strsep(&text, " ");

		if (text && address_parse(&address, text))
			places_add(list, name, &address, 0);
	}
	return 0;
}

static int fetch_job(const struct fence_spec *spec, struct places *list, struct err *err)
{
	if (reaches_project(spec))
		places_add_resolved(list, spec->policy->submit_host, 0);
	return nodes_fetch(spec, "job-nodes", list, err);
}

static int fetch_project(const struct fence_spec *spec, struct places *list, struct err *err)
{
	return nodes_fetch(spec, "project-nodes", list, err);
}

static int fetch_submit_host(const struct fence_spec *spec, struct places *list, struct err *err)
{
	(void)err;
	places_add_resolved(list, spec->policy->submit_host, 0);
	return 0;
}

static struct directory job = DIRECTORY_INIT(fetch_job);
static struct directory project = DIRECTORY_INIT(fetch_project);
static struct directory published = DIRECTORY_INIT(fetch_published);
static struct directory submit_host = DIRECTORY_INIT(fetch_submit_host);

/* What fabric names have resolved to, each under the name of its node. */
static pthread_mutex_t fabric_lock = PTHREAD_MUTEX_INITIALIZER;
static struct places fabric;

/* Without @retry, only what is known already, which never waits for another thread's fetch. */
static bool find(const struct fence_spec *spec, struct lookup lookup, bool retry,
		 struct places *found)
{
	if (spec->in_job && !spec->private && directory_find(&job, spec, &lookup, found))
		return true;
	lookup.max_age_ms = PROJECT_MAX_AGE_MS;
	lookup.retry_ms = retry ? PROJECT_RETRY_MS : 0;
	return reaches_project(spec) && directory_find(&project, spec, &lookup, found);
}

static void find_in_fabric(const struct lookup *lookup, struct places *found)
{
	hold_lock(&fabric_lock);

	places_each(place, &fabric) if (place_has_address(place, lookup))
		places_add(found, place->name, &place->address, 0);
}

/* Is the address one of the other interfaces of a host in reach? */
static bool find_interface(const struct fence_spec *spec, struct lookup lookup)
{
	auto_places struct places hosts = { 0 };

	find_in_fabric(&lookup, &hosts);
	lookup.max_age_ms = PROJECT_MAX_AGE_MS;
	lookup.retry_ms = PUBLISHED_RETRY_MS;
	if (!hosts.n && !spec->private)
		directory_find(&published, spec, &lookup, &hosts);
	places_each(host, &hosts)
	{
		if (find(spec, (struct lookup){ place_has_name, .name = host->name }, true, NULL))
			return true;
	}
	return false;
}

bool nodes_have_address(const struct fence_spec *spec, const struct address *address,
			char **failure)
{
	const struct lookup lookup = { place_has_address, .address = address };

	if (find(spec, lookup, false, NULL) || find_interface(spec, lookup) ||
	    find(spec, lookup, true, NULL))
		return true;
	*failure = directory_failure(&job);
	if (!*failure)
		*failure = directory_failure(&project);
	return false;
}

/* Slurm and the hosts disagree on whether a name has its domain, so only the first label counts. */
static bool has_first_label(const struct place *place, const struct lookup *lookup)
{
	size_t len = strcspn(lookup->name, ".");

	return place->name && strcspn(place->name, ".") == len &&
	       strncasecmp(place->name, lookup->name, len) == 0;
}

/* The list is short and closed, since the site's name server hears which the jail chose. */
static bool is_fabric_ending(const char *text)
{
	static const char *const stems[] = { "i", "ib", "ic", "opa", "hsn", "roce", "eth" };

	text += *text == '-';
	for (size_t i = 0; i < ARRAY_LEN(stems); i++) {
		const char *rest = starts_with(text, stems[i]) ? text + strlen(stems[i]) : NULL;

		if (rest && (!*rest || (strchr("0123456789", *rest) && !rest[1])))
			return true;
	}
	return false;
}

static void learn_fabric(const char *node, const struct address *address)
{
	const struct lookup lookup = { .address = address };
	hold_lock(&fabric_lock);

	places_each(place, &fabric) if (place_has_address(place, &lookup) &&
					streq(place->name, node)) return;
	places_add(&fabric, node, address, 0);
}

/*
 * Only a node's name with such an ending is looked up, and never with the jail's own domain. An
 * answer that is not on one of this host's networks is a wildcard's, or a stranger's.
 */
static bool find_fabric_name(const struct fence_spec *spec, const char *name, struct places *found)
{
	auto_free char *label = xstrndup(name, strcspn(name, "."));
	size_t before = found->n;

	for (size_t len = 1; len < strlen(label) && found->n == before; len++) {
		auto_free char *base = xstrndup(label, len);
		auto_places struct places nodes = { 0 };
		auto_places struct places resolved = { 0 };

		if (!is_fabric_ending(label + len) ||
		    !find(spec, (struct lookup){ has_first_label, .name = base }, false, &nodes))
			continue;
		places_add_resolved(&resolved, label, 0);
		places_each(place, &resolved)
		{
			if (!address_is_neighbour(&place->address, false))
				continue;
			learn_fabric(nodes.v[0].name, &place->address);
			places_add(found, label, &place->address, 0);
		}
	}
	return found->n > before;
}

bool nodes_find_name(const struct fence_spec *spec, const char *name, struct places *found)
{
	const struct lookup lookup = { has_first_label, .name = name };

	return find(spec, lookup, false, found) || find(spec, lookup, true, found) ||
	       find_fabric_name(spec, name, found);
}

bool nodes_is_submit_host(const struct fence_spec *spec, const struct address *address)
{
	const struct lookup lookup = { place_has_address, .address = address };

	return directory_find(&submit_host, spec, &lookup, NULL);
}

bool nodes_find_submit_host(const struct fence_spec *spec, const char *name, struct places *found)
{
	const struct lookup lookup = { has_first_label, .name = name };
	const struct place host = { .name = spec->policy->submit_host };

	/* login.example.org is not the host "login". */
	return has_first_label(&host, &lookup) &&
	       (!strchr(name, '.') || strcasecmp(name, host.name) == 0) &&
	       directory_find(&submit_host, spec, &lookup, found);
}
