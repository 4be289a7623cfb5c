#include "chaperon/slurm/cluster.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/ids.h"
#include "chaperon/slurm/ports.h"
#include "job/ledger.h"
#include "policy/helper_env.h"

/* Exported, and in no installed header. Each returns NULL for a node that slurm.conf lacks. */
char *slurm_conf_get_hostname(const char *node_name);
char *slurm_conf_get_nodeaddr(const char *node_hostname);

/* 22.05 loads its plugins at the first request, which each forked server would then repeat. */
static void load_plugins(void)
{
#if SLURM_RELEASE < 2302
	int (*auth_init)(char *type) = dlsym(RTLD_DEFAULT, "slurm_auth_init");
	int (*select_init)(bool only_default) = dlsym(RTLD_DEFAULT, "select_g_init");
	int (*hash_init)(void) = dlsym(RTLD_DEFAULT, "hash_g_init");

	if (auth_init)
		auth_init(NULL);
	if (select_init)
		select_init(false);
	if (hash_init)
		hash_init();
#endif
}

int slurm_ready(struct err *err)
{
	static bool ready;

	(void)err;
	if (ready)
		return 0;
	/* Without this, libslurm cuts long lists of array tasks short. */
	setenv("SLURM_BITSTR_LEN", "0", 1);
	slurm_init(NULL);
	load_plugins();
	ready = true;
	return 0;
}

const char *site_cluster_name(void)
{
	return slurm_conf.cluster_name;
}

const char *site_mpi_default(void)
{
	return slurm_conf.mpi_default;
}

const char *site_srun_prolog(void)
{
	return slurm_conf.srun_prolog;
}

const char *site_srun_epilog(void)
{
	return slurm_conf.srun_epilog;
}

const char *site_tmp_fs(void)
{
	return slurm_conf.tmp_fs;
}

const char *site_interactive_step(void)
{
	const char *parameters = slurm_conf.launch_params;

	if (!parameters || !strcasestr(parameters, "use_interactive_step"))
		return NULL;
	return slurm_conf.interactive_step_opts;
}

bool site_file_append(void)
{
	return slurm_conf.job_file_append;
}

static void print_ports(unsigned int first, unsigned int last)
{
	if (first && last > first)
		printf("%u-%u\n", first, last);
	else if (first)
		printf("%u\n", first);
}

static int print_ports_of_nodes(struct err *err)
{
	node_info_msg_t *nodes = NULL;
	unsigned int previous = slurm_conf.slurmd_port;

	if (slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
		return err_set(err, "cannot look up the nodes: %s", slurm_strerror(errno));
	for (uint32_t i = 0; i < nodes->record_count; i++) {
		if (nodes->node_array[i].port != previous)
			print_ports(nodes->node_array[i].port, 0);
		previous = nodes->node_array[i].port;
	}
	slurm_free_node_info_msg(nodes);
	return 0;
}

/* A jail's network must not wait for slurmctld, which is asked only if the files are not clear. */
static int describe_ports(struct err *err)
{
	auto_strv struct strv ports = { 0 };

	print_ports(slurm_conf.slurmctld_port,
		    slurm_conf.slurmctld_port + slurm_conf.slurmctld_port_count - 1);
	print_ports(slurm_conf.slurmd_port, 0);
	print_ports(slurm_conf.accounting_storage_port, 0);
	if (slurm_conf.srun_port_range)
		print_ports(slurm_conf.srun_port_range[0], slurm_conf.srun_port_range[1]);
	if (!slurm_conf.slurm_conf || !ports_from_file(slurm_conf.slurm_conf, &ports))
		return print_ports_of_nodes(err);
	strv_each(port, &ports)
		printf("%s\n", *port);
	return 0;
}

static bool print_addresses(const char *name, const char *host)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found = NULL;

	if (getaddrinfo(host, NULL, &hints, &found) != 0)
		return false;
	for (const struct addrinfo *one = found; one; one = one->ai_next) {
		char text[NI_MAXHOST];

		if (getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof(text), NULL, 0,
				NI_NUMERICHOST) == 0)
			printf("%s %s\n", name, text);
	}
	freeaddrinfo(found);
	return true;
}

/* A node can have three names, each on a network of its own. False if it has no address. */
static bool print_node(const node_info_t *node)
{
	const char *host = node->node_hostname ? node->node_hostname : node->name;
	const char *address = node->node_addr ? node->node_addr : host;
	bool found = print_addresses(node->name, address);

	if (!streq(host, address))
		print_addresses(node->name, host);
	if (!streq(node->name, address) && !streq(node->name, host))
		print_addresses(node->name, node->name);
	/* Programs also look a node up by what hostname(1) says there. */
	if (!streq(host, node->name))
		print_addresses(host, host);
	return found;
}

static int print_nodes_of(const struct jobs *jobs, uint32_t id, struct err *err)
{
	struct hostlist *names = slurm_hostlist_create(NULL);
	node_info_msg_t *nodes = NULL;
	int result = 0;

	for (size_t i = 0; i < jobs->n; i++) {
		const job_info_t *job = jobs->v[i];

		if (job_is_active(job) && job->nodes &&
		    (!id || job->job_id == id || job->het_job_id == id))
			slurm_hostlist_push(names, job->nodes);
	}
	if (slurm_hostlist_count(names) && slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
		result = err_set(err, "cannot look up the nodes: %s", slurm_strerror(errno));
	for (uint32_t i = 0; nodes && i < nodes->record_count; i++) {
		const node_info_t *node = &nodes->node_array[i];

		if (node->name && slurm_hostlist_find(names, node->name) >= 0)
			print_node(node);
	}
	if (nodes)
		slurm_free_node_info_msg(nodes);
	slurm_hostlist_destroy(names);
	return result;
}

/* False if a node is one that only slurmctld knows the address of, as in a cloud. */
static bool print_configured_nodes(const char *list)
{
	struct hostlist *names = slurm_hostlist_create(list);
	bool complete = names != NULL;
	char *name;

	/* libslurm's strings are left to the end of this short process. */
	while (names && (name = slurm_hostlist_shift(names))) {
		char *host = slurm_conf_get_hostname(name);
		const node_info_t node = { .name = name,
					   .node_hostname = host,
					   .node_addr =
						   host ? slurm_conf_get_nodeaddr(host) : NULL };

		complete &= print_node(&node) && host;
		free(name);
	}
	slurm_hostlist_destroy(names);
	return complete;
}

static int load_job_nodes(const struct policy *policy, struct err *err)
{
	/* The job is the caller's own, even where Slurm and not the ledger put it in a jail. */
	struct policy any = *policy;
	auto_jobs struct jobs jobs = { 0 };
	const char *text = getenv("SLURM_JOB_ID");
	const job_info_t *job;
	unsigned long long id;

	any.slurm.scope = SCOPE_USER;
	if (!text || !text_to_uint(text, NO_VAL - 1, &id) || !id)
		return err_set(err, "SLURM_JOB_ID does not name a job");
	if (jobs_load(&jobs, &any, NULL, (uint32_t)id, err) < 0)
		return -1;
	job = jobs_find(&jobs, (uint32_t)id);
	if (!job)
		return err_set(err, "Slurm has no job %llu of yours", id);
	if (job->het_job_id && job->het_job_id != id) {
		id = job->het_job_id;
		jobs_free(&jobs);
		if (jobs_load(&jobs, &any, NULL, (uint32_t)id, err) < 0)
			return -1;
	}
	return print_nodes_of(&jobs, (uint32_t)id, err);
}

static int describe_job_nodes(const struct policy *policy, struct err *err)
{
	const char *list = getenv(HELPER_NODES_VARIABLE);

	return list && *list && print_configured_nodes(list) ? 0 : load_job_nodes(policy, err);
}

static int describe_project_nodes(const struct policy *policy, struct err *err)
{
	auto_jobs struct jobs jobs = { 0 };

	if (jobs_load_project(&jobs, policy, NULL, err) < 0)
		return -1;
	return print_nodes_of(&jobs, 0, err);
}

static int describe_hosts(struct err *err)
{
	node_info_msg_t *nodes = NULL;

	if (slurm_load_node(0, &nodes, SHOW_ALL) != SLURM_SUCCESS)
		return err_set(err, "cannot look up the nodes: %s", slurm_strerror(errno));
	for (uint32_t i = 0; i < nodes->record_count; i++)
		if (nodes->node_array[i].name)
			print_node(&nodes->node_array[i]);
	slurm_free_node_info_msg(nodes);
	for (uint32_t i = 0; i < slurm_conf.control_cnt; i++) {
		const char *name = slurm_conf.control_machine[i];

		if (name)
			print_addresses(name, name);
		if (name && slurm_conf.control_addr[i])
			print_addresses(name, slurm_conf.control_addr[i]);
	}
	return 0;
}

static bool seeking_cluster;

static void end_without_cluster(void)
{
	if (seeking_cluster)
		_exit(0);
}

/*
 * A host can have Slurm's clients and no cluster, and so no ports of Slurm's. libslurm then asks
 * the name server for one, and exits.
 */
static void allow_for_no_cluster(void)
{
	static const char *const usual[] = { "/etc/slurm/slurm.conf",
					     "/run/slurm/conf/slurm.conf" };

	if (getenv("SLURM_CONF") || getenv("SLURM_CONF_SERVER"))
		return;
	for (size_t i = 0; i < ARRAY_LEN(usual); i++)
		if (access(usual[i], F_OK) == 0 || errno != ENOENT)
			return;
	setenv("RES_OPTIONS", "timeout:1 attempts:1", 1);
	seeking_cluster = atexit(end_without_cluster) == 0;
}

int describe(const struct policy *policy, const char *what, struct err *err)
{
	int result;

	if (streq(what, "project-nodes") && !ledger_was_used(policy->project_state))
		return 0;
	if (streq(what, "ports") || streq(what, "hosts"))
		allow_for_no_cluster();
	result = slurm_ready(err);
	seeking_cluster = false;
	if (result < 0)
		return -1;
	if (streq(what, "ports"))
		result = describe_ports(err);
	else if (streq(what, "hosts"))
		result = describe_hosts(err);
	else if (streq(what, "job-nodes"))
		result = describe_job_nodes(policy, err);
	else if (streq(what, "project-nodes"))
		result = describe_project_nodes(policy, err);
	else
		return err_set(err, "cannot describe \"%s\"", what);
	if (result == 0 && fflush(stdout) != 0)
		return err_errno(err, "cannot write the description");
	return result;
}
