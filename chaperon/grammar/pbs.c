/* The resource list of `#PBS -l`, of both Torque and PBS Pro. */
#include <ctype.h>
#include <limits.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"

struct resources {
	struct submission *submission;
	size_t index;
	const char *at;
	long gpus;
	/* PBS Pro's select=N:ncpus=N:mpiprocs=N, where all three give the CPUs of a task. */
	bool select;
	long cpus, processes;
};

struct resource_rule {
	const char *key;
	const char *end; /* what ends its value */
	bool any_case;
	/* With neither an option nor a function it is ignored. */
	const char *option;
	int (*read)(struct resources *list, const char *value, struct err *err);
};

/* The number at the start of @text, kept small enough to add and multiply. */
static long leading_number(const char *text)
{
	long number = strtol(text, NULL, 10);

	if (number < 0)
		return 0;
	return number > INT_MAX ? INT_MAX : number;
}

static int add(struct resources *list, const char *name, const char *value, struct err *err)
{
	return foreign_add(list->submission, list->index, name, value, err);
}

static int add_number(struct resources *list, const char *name, long number, struct err *err)
{
	auto_free char *value = xasprintf("%ld", number);

	return add(list, name, value, err);
}

/* Takes the text up to one of @ends, and steps past that. */
static char *take_until(const char **cursor, const char *ends)
{
	size_t length = strcspn(*cursor, ends);
	char *text = xstrndup(*cursor, length);

	*cursor += length + ((*cursor)[length] != '\0');
	return text;
}

/* The value of @name so far, from a directive; a stronger source would replace the result. */
static const char *value_so_far(const struct resources *list, const char *name)
{
	const struct option_value *option = submission_find(list->submission, list->index, name);

	return option && option->origin == FROM_DIRECTIVE ? option->value : NULL;
}

/* Torque writes 4gb for Slurm's 4g. */
static int add_size(struct resources *list, const char *name, const char *value, struct err *err)
{
	bool unit = ends_with(value, "b") || ends_with(value, "B");
	auto_free char *size = xstrndup(value, strlen(value) - unit);

	return add(list, name, size, err);
}

static int read_file(struct resources *list, const char *value, struct err *err)
{
	return add_size(list, "tmp", value, err);
}

static int read_mem(struct resources *list, const char *value, struct err *err)
{
	return add_size(list, "mem", value, err);
}

static int read_accelerators(struct resources *list, const char *value, struct err *err)
{
	unsigned long long count;

	if (!text_to_uint(value, INT_MAX, &count) || count == 0)
		return err_verbatim(
			err, 1, "sbatch: error: Invalid numeric value \"%s\" for naccelerators.",
			value);
	list->gpus = (long)count;
	return 0;
}

static int read_select(struct resources *list, const char *value, struct err *err)
{
	list->select = true;
	return add(list, "nodes", value, err);
}

static int read_cpus(struct resources *list, const char *value, struct err *err)
{
	list->cpus = leading_number(value);
	return add(list, "mincpus", value, err);
}

static int read_processes(struct resources *list, const char *value, struct err *err)
{
	list->processes = leading_number(value);
	return add(list, "ntasks-per-node", value, err);
}

static int read_processor(struct resources *list, const char *value, struct err *err)
{
	const char *old = value_so_far(list, "constraint");
	auto_free char *features = old ? xasprintf("%s,%s", value, old) : xstrdup(value);

	/* sbatch skips the resource that follows. */
	free(take_until(&list->at, ","));
	return add(list, "constraint", features, err);
}

/* For example 2:ppn=8:gpus=1, or host1+host2. */
static int read_nodes(struct resources *list, const char *value, struct err *err)
{
	auto_strv struct strv hosts = { 0 };
	auto_free char *host_list = NULL;
	long nodes = 0, per_node = 0;

	while (*value) {
		auto_free char *part = NULL;

		if (!isalnum((unsigned char)*value)) {
			value++;
			continue;
		}
		part = take_until(&value, "+:");
		if (starts_with(part, "gpus=")) {
			if (add(list, "gpus-per-node", part + strlen("gpus="), err) < 0)
				return -1;
		} else if (starts_with(part, "ppn=")) {
			per_node += leading_number(part + strlen("ppn="));
		} else if (isdigit((unsigned char)*part)) {
			nodes += leading_number(part);
		} else {
			strv_push(&hosts, part);
		}
	}
	if (nodes > INT_MAX || per_node > INT_MAX) {
		err_set(err, "#PBS -l nodes= asks for more than %d nodes or tasks", INT_MAX);
		return err_remedy(err, "correct the number");
	}
	if (nodes > 0 && add_number(list, "nodes", nodes, err) < 0)
		return -1;
	if (per_node > 0 && add_number(list, "ntasks", per_node * (nodes ? nodes : 1), err) < 0)
		return -1;
	host_list = strv_join(&hosts, ",");
	return hosts.n > 0 ? add(list, "nodelist", host_list, err) : 0;
}

static const struct resource_rule resource_rules[] = {
	{ "arch=", ",", .option = NULL },
	{ "cput=", ",", .option = "time" },
	{ "file=", ",", .read = read_file },
	{ "host=", ",", .option = NULL },
	{ "mem=", ",", .read = read_mem },
	{ "mpiprocs=", ":", .any_case = true, .read = read_processes },
	{ "naccelerators=", ",", .any_case = true, .read = read_accelerators },
	{ "ncpus=", ":", .any_case = true, .read = read_cpus },
	{ "nice=", ",", .option = "nice" },
	{ "nodes=", ",", .read = read_nodes },
	{ "opsys=", ",", .option = NULL },
	{ "other=", ",", .option = NULL },
	{ "pcput=", ",", .option = "time" },
	{ "pmem=", ",", .option = NULL },
	{ "proc=", ",", .read = read_processor },
	{ "pvmem=", ",", .option = NULL },
	{ "select=", ":", .any_case = true, .read = read_select },
	{ "software=", ",", .option = NULL },
	{ "vmem=", ",", .option = NULL },
	{ "walltime=", ",", .option = "time" },
};

/* Reads the resource whose key starts here. Like sbatch, steps one character if none does. */
static int read_resource(struct resources *list, struct err *err)
{
	static const char accelerator[] = "accelerator=true";

	if (list->gpus == 0 && strncasecmp(list->at, accelerator, strlen(accelerator)) == 0)
		list->gpus = 1;
	for (size_t i = 0; i < ARRAY_LEN(resource_rules); i++) {
		const struct resource_rule *rule = &resource_rules[i];
		size_t length = strlen(rule->key);
		auto_free char *value = NULL;

		if ((rule->any_case ? strncasecmp : strncmp)(list->at, rule->key, length) != 0)
			continue;
		list->at += length;
		value = take_until(&list->at, rule->end);
		if (rule->read)
			return rule->read(list, value, err);
		return rule->option ? add(list, rule->option, value, err) : 0;
	}
	list->at++;
	return 0;
}

int pbs_resources(struct submission *submission, size_t index, const char *text, struct err *err)
{
	struct resources list = { .submission = submission, .index = index, .at = text };
	auto_free char *gres = NULL;
	const char *old;

	while (*list.at) {
		if (read_resource(&list, err) < 0)
			return -1;
	}
	if (list.select && list.processes > 0 && list.cpus > list.processes &&
	    add_number(&list, "cpus-per-task", list.cpus / list.processes, err) < 0)
		return -1;
	if (list.gpus == 0)
		return 0;
	old = value_so_far(&list, "gres");
	gres = xasprintf("%s%sgpu:%ld", old ? old : "", old ? "," : "", list.gpus);
	return add(&list, "gres", gres, err);
}
