/*
 * The most that Slurm could give one component of a job. Where an option's effect depends on the
 * nodes that are chosen, that is whole nodes.
 */
#pragma once

#include "chaperon/budget/hardware.h"
#include "chaperon/grammar/submission.h"

struct demand {
	int64_t nodes, cpus, gpus, memory_mb;
};

int demand_estimate(struct demand *demand, const struct submission *submission, size_t index,
		    const struct hardware *hardware, struct err *err);
/* Fails, naming --@option as one whose value cannot be counted. */
int demand_unreadable(const char *option, const char *value, struct err *err);
