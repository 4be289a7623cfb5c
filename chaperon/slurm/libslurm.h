/* libslurm's headers, with the differences between its releases smoothed over. */
#pragma once

#define SLURM_BACKWARD_COMPAT /* 26.05: calls still take a plain job id */

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurmdb.h>

/* The release that sjail is built for, as 2205 for 22.05. */
#define SLURM_RELEASE                                      \
	(SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER) * 100 + \
	 SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER))

/* Exported by every release, and declared in none of the installed headers. */
extern slurm_conf_t slurm_conf;
