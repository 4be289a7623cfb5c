/*
 * Job ids as users write them. An id that names nothing in scope reaches the real client as a
 * decoy that no job can have, and is put back in what the client prints. A hidden job and a
 * missing one thus take one path, and get Slurm's own answer in every release.
 */
#pragma once

#include "chaperon/slurm/jobs.h"

#define JOB_IDS_MAX 65000 /* in one command */

/* N, then _T, _[LIST], _* or +K, then .STEP. */
struct job_ref {
	uint32_t id;
	uint32_t task;	  /* NO_VAL unless it names one task */
	uint32_t offset;  /* NO_VAL unless it names one component */
	const char *rest; /* what follows N in the parsed text */
};

bool job_ref_parse(struct job_ref *ref, const char *text);
/* Fails for @text, which that did not take: with Slurm's @complaint, unless it is a SLUID. */
int job_ref_reject(const char *text, const char *complaint, struct err *err);
/* Does @ref mean @job, which is one of the records that its number covers? */
bool job_ref_covers(const struct job_ref *ref, const job_info_t *job);
/* The first record in scope that @ref means, or NULL. */
job_info_t *job_ref_find(const struct job_ref *ref, const struct jobs *jobs);

/* Appends the ids in @text, which commas (outside brackets) or blanks separate. */
void job_ids_split(struct strv *words, const char *text);
/*
 * Appends the id made of @id and a job_ref's @rest, with one range of tasks in each word. Some
 * clients split at every comma, and would find job 7 in "5_[1,7]".
 */
void job_ids_add(struct strv *out, uint32_t id, const char *rest);
/* "--jobs=" with as many of @ids, from *@next on, as one argument holds. The caller frees it. */
char *job_ids_option(const struct strv *ids, size_t *next);
/* The number that all of @words start with, for jobs_load(); 0 if there are none or several. */
uint32_t job_ids_common(const struct strv *words);

/* Loads the jobs that @words and @dependency name; either may be NULL. If they name none, all. */
int job_ids_load(struct jobs *jobs, const struct policy *policy, const char *cluster,
		 const struct strv *words, const char *dependency, struct err *err);

/* Is @task in a list such as "1,4-20:4%2"? */
bool task_list_has(const char *list, uint32_t task);
/* How many tasks it names; -1 if it is malformed. */
int64_t task_list_count(const char *list);

struct decoys {
	uint32_t *asked; /* decoy i replaces asked[i] */
	size_t n;
};

void decoys_free(struct decoys *decoys);
/* The number of no job. */
uint32_t decoy_none(void);
/* The decoy for @id. */
uint32_t decoy_for(struct decoys *decoys, uint32_t id);
/* The id whose decoy @number is, or 0. */
uint32_t decoy_reverse(const struct decoys *decoys, unsigned long long number);

/*
 * @dependency with the number of no job in place of each id that @jobs lacks: waiting for a job
 * would tell that it exists, and when it ends. The caller frees it.
 */
char *job_dependency_scope(const char *dependency, const struct jobs *jobs);

/*
 * Appends each of @words to @out, as it is if @jobs has it, else with a decoy. Fails on a
 * malformed one with @complaint, a line in Slurm's words, to which the word is appended.
 */
int job_ids_scope(struct strv *out, const struct strv *words, const struct jobs *jobs,
		  struct decoys *decoys, const char *complaint, struct err *err);
