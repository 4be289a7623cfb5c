/* The site's Slurm: its configuration, its ports and its nodes. */
#pragma once

#include "policy/policy.h"

/* Makes libslurm ready, once; later calls cost nothing. The chaperon calls it before it forks. */
int slurm_ready(struct err *err);
/* The site's configuration, from memory. NULL where unset. */
const char *site_cluster_name(void);
const char *site_mpi_default(void);
const char *site_srun_prolog(void);
const char *site_srun_epilog(void);
const char *site_tmp_fs(void);
/* InteractiveStepOptions, if LaunchParameters has use_interactive_step. */
const char *site_interactive_step(void);
bool site_file_append(void);

/*
 * `sjail-chaperon --describe WHAT`, with the policy on HELPER_FD_POLICY, for the fence and the
 * proxy. It prints one item on each line:
 *   ports          the TCP ports of Slurm's daemons, as N or N-M
 *   job-nodes      name and address of each node of the job in its environment, all components;
 *                  from this host's slurm.conf if that has them all
 *   project-nodes  the same for the project's running jobs
 *   hosts          the same for every node and controller
 */
int describe(const struct policy *policy, const char *what, struct err *err);
