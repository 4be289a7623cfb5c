/* What a job's partitions can give it, and their defaults. Of several, the worst case of each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

/* A default or a ceiling is 0 where the site has none. */
struct hardware {
	int64_t nodes, least_nodes;
	int64_t cpus, gpus, memory_mb; /* of one node */
	int64_t sockets;	       /* of one node */
	int64_t threads;	       /* CPUs in a core */
	int64_t unit;		       /* CPUs in the least that Slurm hands out */
	bool whole_cores;	       /* each CPU that is asked for takes a core */
	bool whole_nodes;
	int64_t memory_per_cpu, memory_per_node, memory_per_gpu, cpus_per_gpu; /* defaults */
	int64_t most_memory_per_cpu;
	int64_t default_minutes; /* AMOUNT_MAX for no limit */
};

/* For the comma-separated @partitions: NULL is the default one, and "ALL" every one. */
int hardware_load(struct hardware *hardware, const char *partitions, struct err *err);
/* The default partition's name, which the caller frees, or NULL. */
char *hardware_default_partition(void);
