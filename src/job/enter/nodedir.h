/*
 * What a job keeps on a node, each in a directory that only the user can enter:
 *
 *	/tmp/sjail-UID/JOB.PROJECT/files	the job's /tmp
 *	/dev/shm/sjail-UID/JOB.PROJECT/files	its /dev/shm
 *	/dev/shm/sjail-UID/JOB.PROJECT/STEP/	where a step's tasks meet their keeper
 */
#pragma once

#include "policy/policy.h"

struct nodedir {
	char *job_name;
	char *tmp_dir, *shm_dir;
	int job; /* the job's directory in /dev/shm, share-locked while a task or keeper lives */
	char *step_name;
	int step;
};

/* Makes the directories. @step tells the step from the job's others on this node. */
int nodedir_open(struct nodedir *dirs, const struct policy *policy, const char *job_id,
		 const char *step, struct err *err);
/* Opens the file @name of the step, and locks it until it is closed. */
int nodedir_lock(const struct nodedir *dirs, const char *name);

/*
 * Notes that one of the step's @local_tasks has ended. The last removes the step's directory and,
 * if @job_ends with the step, the job's.
 */
void nodedir_leave(struct nodedir *dirs, size_t local_tasks, bool job_ends);
/* Removes the user's directories of job @job_id. */
void nodedir_remove_job(const char *job_id);
/* Removes those of jobs that Slurm no longer runs. @env is for the real squeue. */
void nodedir_sweep(const struct policy *policy, char *const *env);
