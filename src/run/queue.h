/* The unfinished jobs of the user's jails, from squeue, since `sjail` links no libslurm. */
#pragma once

#include "policy/policy.h"

struct queued_job {
	char *id;	     /* as squeue shows it: 12, 12_3, 12_[4-9] or 12+1 */
	char *cluster;	     /* NULL for the local one */
	char *state, *nodes; /* Slurm's words; @nodes may be empty */
	char *name;	     /* the jail chose it */
	char *jail;	     /* that submitted it, or began its chain */
	char *project_state;
};

struct queue {
	struct queued_job *v;
	size_t n;
};

void queue_free(struct queue *queue);
#define auto_queue __attribute__((cleanup(queue_free)))

/* Finds Slurm's clients for a @policy from policy_load_state(). Call it before the others. */
int queue_prepare(struct policy *policy, char *const *env, struct err *err);

struct queue_filter {
	const char *project_state; /* NULL: all projects */
	const char *jail;	   /* the start of an id; NULL: all jails */
	/* If set, only these jobs: "NUMBER CLUSTER" to a time when each was running. */
	struct json_object *seen;
};

/*
 * Appends the jobs on each cluster that @policy allows. After a failure @queue still holds those of
 * the clusters that answered.
 */
int queue_list(struct queue *queue, const struct policy *policy, const struct queue_filter *filter,
	       struct err *err);
/* The same for the project of @policy. */
int queue_of_project(struct queue *queue, const struct policy *policy, struct err *err);
/* The same for jobs that the site forced into a jail there. They have no "jail". */
int queue_of_forced(struct queue *queue, const struct policy *policy, struct err *err);
/* Runs scancel on each job. Only a new look at the queue tells what came of it. */
void queue_cancel(const struct queue *queue, const struct policy *policy);
