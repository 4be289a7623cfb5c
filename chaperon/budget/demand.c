#include "chaperon/budget/demand.h"

#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/grammar/table.h"
#include "chaperon/slurm/libslurm.h"

struct estimate {
	const struct submission *submission;
	size_t index;
	const struct hardware *hardware;
	unsigned int growth;	/* a set of enum growth */
	const char *unreadable; /* the name of an option */
	int64_t tasks;
	struct demand most;
};

static const char *value_of(const struct estimate *estimate, const char *name)
{
	return submission_value(estimate->submission, estimate->index, name);
}

/* All that the table says of the options that were given. */
static unsigned int growth_of(const struct submission *submission, size_t index)
{
	unsigned int growth = GROWTH_SAME;

	for (const struct option_rule *rule = option_rules; rule < option_rules + option_rule_count;
	     rule++)
		if (rule->growth && rule_applies(rule, submission->client, submission->release) &&
		    submission_find(submission, index, rule->name))
			growth |= rule->growth;
	return growth;
}

/* 0 if the option is not given. */
static int64_t parsed(struct estimate *estimate, const char *name, int64_t (*parse)(const char *))
{
	const char *value = value_of(estimate, name);
	int64_t amount = value ? parse(value) : 0;

	if (amount < 0)
		estimate->unreadable = name;
	return MAX(amount, 0);
}

static int64_t count_of(struct estimate *estimate, const char *name)
{
	return parsed(estimate, name, amount_count);
}

static int64_t listed(const struct estimate *estimate, const char *option, const char *name)
{
	const char *list = value_of(estimate, option);

	return list ? amount_listed(list, name) : 0;
}

static int64_t count_hosts(const char *list)
{
	struct hostlist *hosts = slurm_hostlist_create(list);
	int count = hosts ? slurm_hostlist_count(hosts) : -1;

	if (hosts)
		slurm_hostlist_destroy(hosts);
	return count;
}

static int64_t larger(int64_t a, int64_t b)
{
	return MAX(a, b);
}

static int64_t tasks_per_gpu(struct estimate *estimate)
{
	return larger(count_of(estimate, "ntasks-per-gpu"), count_of(estimate, "ntasks-per-tres"));
}

static int64_t gpus_per_task(const struct estimate *estimate)
{
	return amount_add(listed(estimate, "gpus-per-task", NULL),
			  listed(estimate, "tres-per-task", "gpu"));
}

static bool value_has(const struct estimate *estimate, const char *name, const char *text)
{
	const char *value = value_of(estimate, name);

	return value && strcasestr(value, text);
}

/* Slurm takes more nodes for --gpus, up to one for each task, or past that if a node's are given.
 */
static int64_t nodes_for_gpus(struct estimate *estimate, int64_t tasks)
{
	int64_t gpus = listed(estimate, "gpus", NULL);
	bool by_node = value_of(estimate, "gpus-per-node") || listed(estimate, "gres", "gpu") ||
		       value_of(estimate, "gpus-per-socket");

	return tasks && !by_node ? MIN(gpus, tasks) : gpus;
}

/* Without --nodes, Slurm may put each task, or each GPU, on a node of its own. */
static int64_t nodes_implied(struct estimate *estimate, int64_t tasks, int64_t each)
{
	int64_t gpu_nodes = nodes_for_gpus(estimate, tasks);

	if (estimate->growth & GROWTH_ANY_NODES ||
	    (estimate->growth & GROWTH_ANY_TASKS && !tasks) ||
	    value_has(estimate, "constraint", "*") || value_has(estimate, "prefer", "*") ||
	    value_has(estimate, "distribution", "arbitrary"))
		return AMOUNT_MAX;
	/* The clients make a task for each thread of the nodes that are named. */
	if (!tasks)
		tasks = amount_times(parsed(estimate, "nodelist", count_hosts),
				     count_of(estimate, "threads-per-core"));
	if (!(estimate->growth & GROWTH_APART))
		tasks = amount_divide(tasks, MAX(each, 1));
	return larger(tasks, gpu_nodes);
}

static void find_nodes(struct estimate *estimate)
{
	int64_t nodes = parsed(estimate, "nodes", amount_nodes);
	int64_t tasks = count_of(estimate, "ntasks");
	int64_t each = count_of(estimate, "ntasks-per-node");

	if (!nodes)
		nodes = nodes_implied(estimate, tasks, each);
	nodes = larger(nodes, parsed(estimate, "nodelist", count_hosts));
	nodes = larger(nodes, larger(estimate->hardware->least_nodes, 1));
	estimate->most.nodes = MIN(nodes, estimate->hardware->nodes);
	estimate->tasks = larger(tasks, amount_times(estimate->most.nodes, MAX(each, 1)));
	/* Each name in the list is then a task, and a node can be named many times. */
	if (!value_has(estimate, "distribution", "arbitrary"))
		return;
	tasks = parsed(estimate, "nodelist", count_hosts);
	if (!tasks || value_has(estimate, "nodelist", "*"))
		tasks = AMOUNT_MAX; /* the list comes from a variable, or has repeat counts */
	estimate->tasks = larger(estimate->tasks, tasks);
}

static void find_gpus(struct estimate *estimate)
{
	int64_t total = listed(estimate, "gpus", NULL), each = gpus_per_task(estimate);
	bool shares = listed(estimate, "gres", "mps") || listed(estimate, "gres", "shard") ||
		      listed(estimate, "tres-per-task", "shard");
	int64_t by_node = listed(estimate, "gpus-per-node", NULL) + listed(estimate, "gres", "gpu");
	int64_t ways[4], sum = 0, gpus = 0;

	if (each)
		estimate->tasks = larger(estimate->tasks, amount_divide(total, each));
	ways[0] = total;
	ways[1] = amount_times(estimate->most.nodes, by_node + shares);
	ways[2] = amount_times(estimate->tasks, each);
	ways[3] = amount_divide(count_of(estimate, "ntasks"), tasks_per_gpu(estimate));
	for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
		sum = amount_add(sum, ways[i]);
		gpus = larger(gpus, ways[i]);
	}
	/* The options describe the same GPUs, unless they name types. */
	if (value_has(estimate, "gpus", ":") || value_has(estimate, "gpus-per-task", ":"))
		gpus = sum;
	estimate->most.gpus = value_of(estimate, "gpus-per-socket") ? AMOUNT_MAX : gpus;
	estimate->tasks = larger(estimate->tasks, amount_times(gpus, tasks_per_gpu(estimate)));
}

/* In Slurm, 0 asks for all of a node's memory. */
static int64_t memory_size(const char *text)
{
	int64_t size = amount_memory(text);

	return size ? size : AMOUNT_MAX;
}

/* Slurm adds CPUs until each has no more than MaxMemPerCPU. */
static int64_t cpus_for_memory(struct estimate *estimate, int64_t cpus)
{
	int64_t ceiling = estimate->hardware->most_memory_per_cpu;
	int64_t factor = amount_divide(parsed(estimate, "mem-per-cpu", memory_size), ceiling);
	int64_t by_node = amount_divide(parsed(estimate, "mem", memory_size), ceiling);
	int64_t by_gpu = amount_divide(parsed(estimate, "mem-per-gpu", memory_size), ceiling);

	cpus = larger(cpus, amount_times(cpus, factor));
	cpus = larger(cpus, amount_times(estimate->most.nodes, by_node));
	return larger(cpus, amount_times(estimate->most.gpus, by_gpu));
}

static void find_cpus(struct estimate *estimate)
{
	const struct hardware *hardware = estimate->hardware;
	int64_t each = larger(count_of(estimate, "cpus-per-task"),
			      listed(estimate, "tres-per-task", "cpu"));
	int64_t per_gpu = count_of(estimate, "cpus-per-gpu");
	int64_t least = count_of(estimate, "mincpus");
	int64_t cpus = amount_times(estimate->tasks, MAX(each, 1));

	if (!per_gpu && !each)
		per_gpu = hardware->cpus_per_gpu;
	cpus = larger(cpus, amount_times(estimate->most.gpus, per_gpu));
	/* One node may hold most of the tasks, while each of the others still gets --mincpus. */
	cpus = amount_add(larger(cpus, least), amount_times(estimate->most.nodes - 1, least));
	cpus = cpus_for_memory(estimate, cpus);
	if (hardware->whole_cores || estimate->growth & GROWTH_CORES)
		cpus = amount_times(cpus, hardware->threads);
	/* That takes a core on each socket that a GPU is near. */
	if (value_has(estimate, "gres-flags", "enforce-binding"))
		cpus = amount_add(cpus,
				  amount_times(amount_times(estimate->most.nodes, hardware->unit),
					       MAX(hardware->sockets - 1, 0)));
	/* Each node's share is rounded up. */
	cpus = amount_add(cpus, amount_times(estimate->most.nodes, hardware->unit - 1));
	estimate->most.cpus = cpus - cpus % hardware->unit;
}

static bool takes_whole_nodes(const struct estimate *estimate)
{
	const struct option_value *exclusive =
		submission_find(estimate->submission, estimate->index, "exclusive");

	/* A Cray's network counters need the node to themselves. */
	if (value_has(estimate, "network", "system") || value_has(estimate, "network", "blade"))
		return true;
	return estimate->hardware->whole_nodes || estimate->growth & GROWTH_WHOLE ||
	       (exclusive && !(exclusive->value && streq(exclusive->value, "user")));
}

static void find_memory(struct estimate *estimate)
{
	const struct hardware *hardware = estimate->hardware;
	struct demand *most = &estimate->most;
	int64_t per_node = parsed(estimate, "mem", memory_size);
	int64_t per_cpu = parsed(estimate, "mem-per-cpu", memory_size);
	int64_t per_gpu = parsed(estimate, "mem-per-gpu", memory_size);

	if (!per_node && !per_cpu && !(per_gpu && most->gpus)) {
		per_node = hardware->memory_per_node;
		per_cpu = hardware->memory_per_cpu;
		per_gpu = hardware->memory_per_gpu;
	}
	most->memory_mb = larger(
		amount_times(most->nodes, per_node),
		larger(amount_times(most->cpus, per_cpu), amount_times(most->gpus, per_gpu)));
}

/* No job gets more than its nodes have. */
static void fit(int64_t *amount, int64_t nodes, int64_t each, bool all)
{
	int64_t there = amount_times(nodes, each);

	*amount = all ? there : MIN(*amount, there);
}

int demand_unreadable(const char *option, const char *value, struct err *err)
{
	err_set(err, "--%s=%s is refused: it cannot be counted against slurm.limits", option,
		value);
	return err_remedy(err, "write the value as Slurm's manual does");
}

int demand_estimate(struct demand *demand, const struct submission *submission, size_t index,
		    const struct hardware *hardware, struct err *err)
{
	struct estimate estimate = { .submission = submission,
				     .index = index,
				     .hardware = hardware,
				     .growth = growth_of(submission, index) };
	struct demand *most = &estimate.most;
	bool whole = takes_whole_nodes(&estimate);

	find_nodes(&estimate);
	find_gpus(&estimate);
	fit(&most->gpus, most->nodes, hardware->gpus, whole);
	find_cpus(&estimate);
	fit(&most->cpus, most->nodes, hardware->cpus, whole || estimate.growth & GROWTH_ALL_CPUS);
	find_memory(&estimate);
	fit(&most->memory_mb, most->nodes, hardware->memory_mb, false);
	if (estimate.unreadable)
		return demand_unreadable(estimate.unreadable,
					 value_of(&estimate, estimate.unreadable), err);
	*demand = *most;
	return 0;
}
