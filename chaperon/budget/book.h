/*
 * A book: what a project's or a user's submissions were allowed to use, for as long as Slurm may
 * not be able to say what they did use. One file, read and replaced under a lock that all hosts
 * respect.
 */
#pragma once

#include "policy/policy.h"

#define BOOK_VERSION 1
#define BOOK_FILE_MAX (64U << 20)
#define DAY_SECONDS 86400

struct booking {
	char *name;		     /* of the ledger entry */
	int64_t time;		     /* when it was made, or carried into a new day */
	int64_t runs;		     /* one for each task of an array, and for each requeue */
	int64_t cpus, gpus, seconds; /* the most for one run; all 0 if only the queue is limited */
	bool unseen;		     /* Slurm has not yet shown its job */

	/* Not stored: what Slurm says of its runs. */
	int64_t known, active, longest;
};

struct usage {
	int64_t queued, cpu_seconds, gpu_seconds;
};

/* The sum at the last look at Slurm, and all that was admitted since: never less than the truth. */
struct recent_sum {
	int64_t time; /* of that look; 0 if there was none */
	bool hours;   /* it was made by a jail that counts them */
	struct usage used;
};

struct book {
	bool per_user; /* it is for all of the user's projects */
	char *dir;
	int lock;
	struct booking *v; /* sorted by name */
	size_t n;
	struct recent_sum recent;
};

#define BOOK_CLOSED ((struct book){ .lock = -1 })

/* Waits for the lock, and reads the book: the user's if @per_user, else the project's. */
int book_open(struct book *book, const struct policy *policy, bool per_user, struct err *err);
/* Writes it without the bookings that have no runs. */
int book_save(const struct book *book, struct err *err);
void book_close(struct book *book);
#define auto_book __attribute__((cleanup(book_close)))

/* Reads the stored form into an empty book. */
int book_parse(struct book *book, const char *text, size_t len, struct err *err);
/* The booking of the ledger's @entry, or NULL. */
struct booking *book_find(const struct book *book, const char *entry);
/* The same, made if need be. It moves the others. */
struct booking *book_add(struct book *book, const char *entry, int64_t now);

/*
 * Marks the entries' submission as under way until the returned descriptor is closed. The mark is a
 * lock, so it ends with the process, however that dies.
 */
int book_mark_under_way(const struct book *book, const struct strv *entries, struct err *err);
bool book_is_under_way(const struct book *book, const struct booking *booking);

/*
 * A book's recent sum holds only while an empty file beside it exists. Whoever adds to the queue
 * and not to the sum removes that file, which takes no lock. It is made before the look at Slurm.
 */
void book_begin_sum(const struct book *book);
bool book_sum_holds(const struct book *book);
void book_void_sum(const struct policy *policy, bool per_user);

/* Opens the file @name in the project's budget directory, and waits for its lock. */
int book_lock_file(const struct policy *policy, const char *name, struct err *err);
