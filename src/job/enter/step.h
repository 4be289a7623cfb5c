/*
 * sjail-enter, the one way into a job's jail. Slurm starts it for each task. It reads the ticket,
 * has a keeper build the step's jail unless a sibling already did, starts sjail-task inside to
 * become the payload, and stays behind as the waiter that Slurm knows.
 */
#pragma once

#include "job/enter/nodedir.h"
#include "job/task_spec.h"
#include "job/ticket.h"
#include "policy/policy.h"

struct step {
	struct ticket ticket;
	const struct ticket_task *task;
	struct policy policy;
	char *const *slurm_env;	 /* as Slurm gave it to this task */
	const char *script_path; /* Slurm's copy of a batch script; NULL for a step */
	bool plugin_missing;	 /* only tell the user so */
	bool forced;		 /* by enforce.jobs */
	int pmi_fd, log_socket;	 /* or -1 */
	struct nodedir dirs;
	struct err cut_off; /* if it has a cause: why the job's other nodes are out of reach */
	char *summary;	    /* of the jail, in one line, if this task had it built */
};

/* For a job with the account, partition and QOS in @names: HANDOVER_JAILED or HANDOVER_FREE. */
int adopt_verdict(char *const *names);
/* Fills the ticket and policy of a task that enforce.jobs jails. @argv is this program's. */
int adopt_task(struct step *step, char *const *argv, struct err *err);

/* Connects to the step's keeper, starting one if there is none. */
int keeper_connect(struct step *step, struct err *err);

/* Runs the task and what follows it. Returns its wait status, or -1. */
int waiter_run(struct step *step, struct err *err);

/* Puts in @spec the output files that the site chose in place of a batch job's own. */
void site_logs_follow(struct task_spec *spec, const struct step *step);

/* Fills the zeroed @spec with what this task is to run. */
int task_spec_fill(struct task_spec *spec, const struct step *step, struct err *err);
