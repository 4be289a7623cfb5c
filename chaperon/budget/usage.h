/*
 * What a project or a user has used today (in UTC), plus all that their jobs may still use. A run
 * counts as Slurm's queue or its accounting shows it; a booked run that neither shows counts in
 * full.
 */
#pragma once

#include "chaperon/budget/book.h"
#include "chaperon/call/request.h"
#include "chaperon/slurm/jobs.h"

/* Adds @runs of @seconds each. */
void usage_add(struct usage *usage, int64_t runs, int64_t cpus, int64_t gpus, int64_t seconds);
/* Sets the CPUs, GPUs and seconds of @run to those of one whole run of @job. */
void usage_of_run(struct booking *run, const job_info_t *job, const struct book *book);

/* The books that a policy's limits need: the user's, the project's or both, each with its sum. */
#define BOOKS_MAX 2
struct books {
	struct book v[BOOKS_MAX];
	struct usage used[BOOKS_MAX];
	size_t n;
};

/* Opens them into the zeroed @books. */
int books_open(struct books *books, const struct policy *policy, struct err *err);
int books_save(const struct books *books, struct err *err);
void books_close(struct books *books);
#define auto_books __attribute__((cleanup(books_close)))

/* Opens them, brings them up to date, and sums up. */
int usage_load(struct books *books, struct request *request, struct err *err);
/* Sums up open books without Slurm. False unless each has a recent sum that is still good. */
bool usage_take_recent(struct books *books, const struct policy *policy);
/* Brings open books up to date from the queue alone. */
int usage_refresh(struct books *books, const struct policy *policy, struct err *err);

/* The fields that usage_reckon() wants of each run that ended today. */
#define USAGE_FIELDS "JobIDRaw,JobID,WorkDir,Submit,Start,End,AllocTRES"
/* The sum itself, from those of the user's @queue that are the book's, and the values of
 * USAGE_FIELDS. */
void usage_reckon(struct usage *usage, struct book *book, const struct jobs *queue,
		  const struct strv *ended, int64_t now);
