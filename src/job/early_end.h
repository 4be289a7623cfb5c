/* Batch jobs that may have ended before they could open their log. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/* Slurm records its error for a batch job's file that it cannot open as ExitCode=0:53. */
#define EARLY_END_SIGNAL 53

struct early_end {
	char *entry; /* in the ledger */
	char *name;  /* the job's; NULL if unknown */
	uint32_t id;
	uint32_t array_id, array_task; /* 0 and 0 outside an array */
	int64_t start;
	int status; /* a wait status */
};

struct early_ends {
	struct early_end *v;
	size_t n;
};

void early_ends_free(struct early_ends *ends);
/* Adds a copy of the failed @job if it is the project's, and its status is of the kind. */
void early_ends_add(struct early_ends *ends, const struct policy *policy,
		    const struct early_end *job);
/* The same for the failed jobs of the last week that Slurm's accounting has, if there is any. */
void early_ends_ask_accounting(struct early_ends *ends, const struct policy *policy);

/* Could Slurm not even open its own file for the job, so that nothing ran and nothing was said? */
bool early_end_is_silent(const struct early_end *job);
/* Did the script run, and itself exit with sjail's status? sjail never does so without a word. */
bool early_end_was_own_exit(const struct early_end *job);
/* Appends what sjail or Slurm said of the job. If neither could, fills @err and returns -1. */
int early_end_words(const struct early_end *job, const struct policy *policy, struct buf *out,
		    struct err *err);

/* The user hears of each job once. */
bool early_end_was_told(const struct early_end *job);
void early_end_mark_told(const struct early_end *job);
