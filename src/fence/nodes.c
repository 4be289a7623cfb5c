#include "fence/nodes.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/monitor.h"
#include "fence/service.h"

#define OWN_MAX_AGE_MS 5000
/* A node stays in reach this long after the project's last job has left it. */
#define PROJECT_MAX_AGE_MS 30000
#define PROJECT_RETRY_MS 1000
#define JOB_RETRY_MS 100

/* project_state/ADDRESSES_DIR/HOST holds this line, then one address on each. */
#define ADDRESSES_DIR "addresses"
#define ADDRESSES_HEADER "sjail-addresses-1"
#define ADDRESSES_BYTES_MAX 65536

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

static int fetch_own(const struct fence_spec *spec, struct places *list, struct err *err)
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
	static struct directory own = DIRECTORY_INIT(fetch_own);
	const struct lookup lookup = { place_has_address, .address = address,
				       .max_age_ms = OWN_MAX_AGE_MS };

	return address_classify(address) == ADDRESS_LOOPBACK ||
	       directory_find(&own, spec, &lookup, NULL);
}

static char *addresses_path(const struct fence_spec *spec, const char *host)
{
	return xasprintf("%s/" ADDRESSES_DIR "/%s", spec->policy->project_state, host);
}

/* Failing costs the peers only this host's other interfaces. */
void nodes_publish_own(const struct fence_spec *spec)
{
	const char *name = env_get(spec->helper_env, "SLURMD_NODENAME");
	auto_places struct places own = { 0 };
	auto_buf struct buf before = { 0 };
	auto_buf struct buf text = { 0 };
	auto_free char *path = NULL;
	auto_free char *dir = NULL;
	struct err err = { 0 };
	struct utsname host;

	if (spec->private || uname(&host) < 0 || fetch_own(spec, &own, &err) < 0)
		return;
	buf_add_str(&text, ADDRESSES_HEADER "\n");
	places_each(place, &own)
	{
		enum address_class class = address_classify(&place->address);
		char address[INET6_ADDRSTRLEN];

		address_format(&place->address, address);
		if (class == ADDRESS_PUBLIC || class == ADDRESS_PRIVATE)
			buf_addf(&text, "%s\n", address);
	}
	path = addresses_path(spec, spec->in_job && name ? name : host.nodename);
	if (file_read(AT_FDCWD, path, &before, ADDRESSES_BYTES_MAX) == 0 &&
	    streq(buf_str(&before), buf_str(&text)))
		return;
	dir = policy_state_subdir(spec->policy, ADDRESSES_DIR, &err);
	if (dir)
		(void)file_replace(AT_FDCWD, path, text.data, text.len, 0600);
}

void nodes_read_published(const struct fence_spec *spec, const char *host, struct buf *text)
{
	auto_free char *path = addresses_path(spec, host);

	if (file_read(AT_FDCWD, path, text, ADDRESSES_BYTES_MAX) < 0 ||
	    !starts_with(buf_str(text), ADDRESSES_HEADER "\n"))
		buf_free(text);
}

static void add_published(const struct fence_spec *spec, struct places *list, const char *host)
{
	auto_strv struct strv lines = { 0 };
	struct address address;
	struct err ignored;

	(void)monitor_ask_lines(spec, MONITOR_PUBLISHED, host, &lines, &ignored);
	strv_each(line, &lines)
		if (address_parse(&address, *line))
			places_add(list, NULL, &address, 0);
}

/* Each line is a node's name and its address, which may itself be a name. */
static void add_nodes(const struct fence_spec *spec, struct places *list, const struct strv *lines)
{
	strv_each(line, lines) {
		auto_places struct places resolved = { 0 };
		auto_strv struct strv words = { 0 };

		strv_split(&words, *line, " \t");
		for (size_t i = 1; i < words.n; i++)
			places_add_resolved(&resolved, words.v[i], 0);
		places_each(place, &resolved) places_add(list, words.v[0], &place->address, 0);
		if (words.n)
			add_published(spec, list, words.v[0]);
	}
}

static int fetch_job(const struct fence_spec *spec, struct places *list, struct err *err)
{
	static struct strv nodes;

	if (!nodes.n && nodes_describe(spec, "job-nodes", &nodes, err) < 0)
		return -1;
	add_nodes(spec, list, &nodes);
	if (reaches_project(spec)) {
		places_add_resolved(list, spec->policy->submit_host, 0);
		add_published(spec, list, spec->policy->submit_host);
	}
	return 0;
}

static int fetch_project(const struct fence_spec *spec, struct places *list, struct err *err)
{
	auto_strv struct strv nodes = { 0 };

	if (nodes_describe(spec, "project-nodes", &nodes, err) < 0)
		return -1;
	add_nodes(spec, list, &nodes);
	return 0;
}

static struct directory job = DIRECTORY_INIT(fetch_job);
static struct directory project = DIRECTORY_INIT(fetch_project);

static bool find(const struct fence_spec *spec, struct lookup lookup, struct places *found)
{
	bool has_job = spec->in_job && !spec->private;
	struct lookup recent = lookup;

	/* First what is known already, which never waits for another thread's fetch. */
	recent.max_age_ms = PROJECT_MAX_AGE_MS;
	if ((has_job && directory_find(&job, spec, &lookup, found)) ||
	    (reaches_project(spec) && directory_find(&project, spec, &recent, found)))
		return true;
	/* A job's names are fixed, but its nodes publish their addresses as they start. */
	lookup.retry_ms = JOB_RETRY_MS;
	recent.retry_ms = PROJECT_RETRY_MS;
	return (has_job && lookup.address && directory_find(&job, spec, &lookup, found)) ||
	       (reaches_project(spec) && directory_find(&project, spec, &recent, found));
}

bool nodes_have_address(const struct fence_spec *spec, const struct address *address,
			char **failure)
{
	if (find(spec, (struct lookup){ place_has_address, .address = address }, NULL))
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

bool nodes_find_name(const struct fence_spec *spec, const char *name, struct places *found)
{
	return find(spec, (struct lookup){ has_first_label, .name = name }, found);
}
