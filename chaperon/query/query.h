/* The clients that ask about jobs and the cluster, or act on jobs that exist. */
#pragma once

#include "chaperon/grammar/submission.h"
#include "chaperon/request.h"

request_handler handle_sacct, handle_sacctmgr, handle_scancel, handle_scontrol, handle_sdiag,
	handle_seff, handle_sinfo, handle_sprio, handle_squeue, handle_sshare, handle_sstat;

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
 * Returns 0 if steps may be started in job @id ("123", "123_4" or "123+1"): it is a jailed job of
 * this project, and in scope. Otherwise -1, with err->errnum set to ESRCH if it is not in scope or
 * does not exist, which must look alike.
 */
int scope_may_join(const struct policy *policy, const char *id, struct err *err);

/* Makes each job out of scope that a new job's --dependency names one that does not exist. */
int scope_dependencies(struct submission *submission, struct err *err);

/* Now and then, drops old ledger entries whose jobs have left the queue. Called after a submit. */
void scope_tidy(const struct policy *policy);

/*
 * `sjail-chaperon --describe WHAT`, with the policy on HELPER_FD_POLICY, for the fence and the
 * proxy. It prints one item on each line:
 *   ports          the TCP ports of Slurm's daemons, as N or N-M
 *   job-nodes      name and address of each node of the job in its environment, all components
 *   project-nodes  the same for the project's running jobs
 *   hosts          the same for every node and controller
 */
int describe(const struct policy *policy, const char *what, struct err *err);
