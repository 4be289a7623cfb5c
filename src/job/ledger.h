/*
 * The ledger: one directory for each submission, made before Slurm hears of it, at
 * project_state/jobs/DAY/JAILID-NONCE. Slurm is given that directory as the job's WorkDir, so the
 * job itself says whose it is: no id is stored, none can be mistaken after reuse, and a crash
 * between the two steps loses nothing. The directory holds what the user asked for, and the files
 * that Slurm is given in place of the user's.
 */
#pragma once

#include "policy/policy.h"

#define LEDGER_VERSION 1

/* Names in an entry's directory. */
#define LEDGER_RECORD "record.json"
#define LEDGER_SCRIPT "script" /* what sbatch submits: Slurm's Command. Removed once it has */
#define LEDGER_COMMAND "srun"  /* Slurm's Command for srun and salloc */
#define LEDGER_STDOUT "out.%j" /* Slurm's StdOut for a batch job: its own notices */
#define LEDGER_STDERR "err.%j" /* its StdErr, if the user named one */
#define LEDGER_STDIN "in"      /* its StdIn, if the user named one: a link to /dev/null */

#define LEDGER_FILE_MAX (8U << 20)	/* one record */
#define LEDGER_ARCHIVE_MAX (256U << 20) /* one day's records */
#define LEDGER_LOOSE_DAYS 7		/* an ended job's directory stays this long */
#define LEDGER_KEEP_DAYS 90		/* and its record this long */
#define LEDGER_TIDY_MAX 250		/* entries folded after one submission */

/* What the user asked for. Any string may be NULL. */
struct ledger_record {
	char *client;	/* sbatch, srun or salloc */
	char *command;	/* as Slurm would show it; NULL for --wrap and a script on stdin */
	char *work_dir; /* absolute */
	char *std_in, *std_out, *std_err; /* as given, with their patterns; NULL for the default */
	char *submit_line;
	char *cluster; /* where it was sent */
	int64_t time;  /* seconds since the epoch */
};

void ledger_record_free(struct ledger_record *record);

/* Makes a new entry that holds @record (and LEDGER_STDIN), and returns its directory. */
char *ledger_add(const struct policy *policy, const struct ledger_record *record, struct err *err);
/* Removes an entry for which Slurm surely has no job. */
void ledger_remove(const char *entry);
/* Reads the entry at @work_dir into the zeroed @record, also after it was compacted. */
int ledger_read(const char *work_dir, struct ledger_record *record, struct err *err);

/* Whose is a job of this user with this WorkDir? Looks at the string alone. */
enum ledger_owner {
	OWNER_UNJAILED,
	OWNER_OTHER_PROJECT,
	OWNER_PROJECT,
	OWNER_JAIL,
};
enum ledger_owner ledger_owner(const struct policy *policy, const char *work_dir);
/* The length of the entry's path that @text (of @len bytes) starts with, or 0. */
size_t ledger_entry_length(const struct policy *policy, const char *text, size_t len);

/* Is @name that of LEDGER_STDOUT or LEDGER_STDERR for @job? A site's hook may choose another. */
bool ledger_is_stream(const char *name, const char *job);

/* A record from its stored form. */
int ledger_record_parse(struct ledger_record *record, struct json_object *stored, struct err *err);

/* True once a day for each project, among all processes and hosts, if there is work to do. */
bool ledger_claim_tidy(const struct policy *policy, int64_t now);
/*
 * Folds the entries of old days into one file for each day, and drops the oldest such files.
 * Scope needs neither. @in_use says which entries Slurm may still need; @record is NULL for a
 * damaged one. At LEDGER_TIDY_MAX it stops and gives the claim back, so the next call goes on.
 */
void ledger_tidy(const struct policy *policy, int64_t now,
		 bool (*in_use)(const char *entry, const struct ledger_record *record,
				void *context),
		 void *context);
/* Has the project ever submitted a job? If not, it need not depend on Slurm's health. */
bool ledger_was_used(const char *project_state);
