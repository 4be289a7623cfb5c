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
#define LEDGER_COMMAND "srun"  /* Slurm's Command for srun, in place of the user's */
#define LEDGER_STDOUT "out.%j" /* Slurm's StdOut for a batch job: its own notices */
#define LEDGER_STDERR "err.%j" /* its StdErr, if the user named one */

/* What the user asked for. Any string may be NULL. */
struct ledger_record {
	char *client;	/* sbatch, srun or salloc */
	char *command;	/* as Slurm would show it; NULL for --wrap and a script on stdin */
	char *work_dir; /* absolute */
	char *std_in, *std_out, *std_err; /* as given, with their patterns; NULL for the default */
	char *submit_line;
	int64_t time; /* seconds since the epoch */
};

void ledger_record_free(struct ledger_record *record);

/* Makes a new entry that holds @record, and returns its directory. */
char *ledger_add(const struct policy *policy, const struct ledger_record *record, struct err *err);
/* Removes an entry for which Slurm surely has no job. */
void ledger_remove(const char *entry);
/* Reads the entry at @work_dir into the zeroed @record. */
int ledger_read(const char *work_dir, struct ledger_record *record, struct err *err);

/* Whose is a job of this user with this WorkDir? Looks at the string alone. */
enum ledger_owner {
	OWNER_UNJAILED,
	OWNER_OTHER_PROJECT,
	OWNER_PROJECT,
	OWNER_JAIL,
};
enum ledger_owner ledger_owner(const struct policy *policy, const char *work_dir);
