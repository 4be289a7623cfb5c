#include "chaperon/budget/hardware.h"

#include <errno.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/slurm/libslurm.h"

/* Bits of SelectTypeParameters, whose names differ between releases. */
#define BY_SOCKET 0x0002
#define ONE_TASK_PER_CORE 0x0100

/* Loaded once, for all the components of the request's job. */
static partition_info_msg_t *all_partitions;
static node_info_msg_t *all_nodes;

static void raise_to(int64_t *value, int64_t least)
{
	*value = MAX(*value, MIN(least, AMOUNT_MAX));
}

static bool load_partitions(void)
{
	return all_partitions ||
	       slurm_load_partitions(0, &all_partitions, SHOW_ALL | SHOW_LOCAL) == SLURM_SUCCESS;
}

char *hardware_default_partition(void)
{
	for (uint32_t i = 0; load_partitions() && i < all_partitions->record_count; i++)
		if (all_partitions->partition_array[i].flags & PART_FLAG_DEFAULT)
			return xstrdup(all_partitions->partition_array[i].name);
	return NULL;
}

static void add_node(struct hardware *hardware, const node_info_t *node, bool by_socket)
{
	int64_t sockets = MAX(node->sockets, 1);
	int64_t threads = amount_divide(node->cpus, sockets * MAX(node->cores, 1));

	hardware->nodes++;
	raise_to(&hardware->cpus, node->cpus);
	raise_to(&hardware->gpus, node->gres ? amount_listed(node->gres, "gpu") : 0);
	raise_to(&hardware->memory_mb, (int64_t)MIN(node->real_memory, (uint64_t)AMOUNT_MAX));
	raise_to(&hardware->sockets, sockets);
	raise_to(&hardware->threads, threads);
	raise_to(&hardware->unit, by_socket ? amount_divide(node->cpus, sockets) : threads);
}

static void add_gpu_defaults(struct hardware *hardware, void *defaults)
{
	void *iterator = defaults ? slurm_list_iterator_create(defaults) : NULL;

	if (!iterator)
		return;
	for (const job_defaults_t *item; (item = slurm_list_next(iterator));) {
		int64_t value = (int64_t)MIN(item->value, (uint64_t)AMOUNT_MAX);

		if (item->type == JOB_DEF_CPU_PER_GPU)
			raise_to(&hardware->cpus_per_gpu, value);
		else if (item->type == JOB_DEF_MEM_PER_GPU)
			raise_to(&hardware->memory_per_gpu, value);
	}
	slurm_list_iterator_destroy(iterator);
}

/* A partition's setting of memory, or else the cluster's. It is for each CPU if *@per_cpu. */
static int64_t memory_setting(uint64_t partition, uint64_t cluster, bool *per_cpu)
{
	uint64_t value = partition & ~MEM_PER_CPU ? partition : cluster;

	*per_cpu = value & MEM_PER_CPU;
	return (int64_t)MIN(value & ~MEM_PER_CPU, (uint64_t)AMOUNT_MAX);
}

static void add_memory_settings(struct hardware *hardware, const partition_info_t *partition)
{
	bool per_cpu;
	int64_t size =
		memory_setting(partition->def_mem_per_cpu, slurm_conf.def_mem_per_cpu, &per_cpu);

	if (!size)
		hardware->memory_per_node = AMOUNT_MAX;
	raise_to(per_cpu ? &hardware->memory_per_cpu : &hardware->memory_per_node, size);
	size = memory_setting(partition->max_mem_per_cpu, slurm_conf.max_mem_per_cpu, &per_cpu);
	if (size && per_cpu &&
	    (!hardware->most_memory_per_cpu || size < hardware->most_memory_per_cpu))
		hardware->most_memory_per_cpu = size;
}

static void add_partition(struct hardware *hardware, const partition_info_t *partition)
{
	unsigned int select = partition->cr_type | slurm_conf.select_type_param;
	uint32_t minutes =
		partition->default_time == NO_VAL ? partition->max_time : partition->default_time;

	for (const int32_t *range = partition->node_inx; range && range[0] >= 0; range += 2)
		for (int32_t i = range[0]; i <= range[1] && (uint32_t)i < all_nodes->record_count;
		     i++)
			add_node(hardware, &all_nodes->node_array[i], select & BY_SOCKET);
	raise_to(&hardware->least_nodes, partition->min_nodes);
	raise_to(&hardware->default_minutes, minutes >= NO_VAL || !minutes ? AMOUNT_MAX : minutes);
	hardware->whole_cores |= (select & ONE_TASK_PER_CORE) != 0;
	/* No job shares a node where OverSubscribe is EXCLUSIVE, or Slurm counts only nodes. */
	hardware->whole_nodes |= partition->max_share == 0 || !slurm_conf.select_type ||
				 !strstr(slurm_conf.select_type, "cons_");
	add_memory_settings(hardware, partition);
	add_gpu_defaults(hardware, partition->job_defaults_list);
	add_gpu_defaults(hardware, slurm_conf.job_defaults_list);
}

int hardware_load(struct hardware *hardware, const char *partitions, struct err *err)
{
	auto_strv struct strv names = { 0 };

	if (!load_partitions() ||
	    (!all_nodes &&
	     slurm_load_node(0, &all_nodes, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS)) {
		err_set(err, "cannot look up the nodes, to check slurm.limits: %s",
			slurm_strerror(errno));
		return err_remedy(err, "try again when sinfo works");
	}
	*hardware = (struct hardware){ .threads = 1, .unit = 1 };
	strv_split(&names, partitions ? partitions : "", ",");
	for (uint32_t i = 0; i < all_partitions->record_count; i++) {
		const partition_info_t *partition = &all_partitions->partition_array[i];

		if (names.n ? strv_has(&names, partition->name) || streq(names.v[0], "ALL") :
			      partition->flags & PART_FLAG_DEFAULT)
			add_partition(hardware, partition);
	}
	if (hardware->nodes)
		return 0;
	err_set(err, "cannot check slurm.limits: Slurm shows no node in %s%s",
		names.n ? "partition " : "a default partition", names.n ? partitions : "");
	return err_remedy(err, "name one of sinfo's partitions with --partition");
}
