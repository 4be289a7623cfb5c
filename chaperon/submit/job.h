/* What sbatch, srun and salloc share on the way from a request to a call of the real client. */
#pragma once

#include "chaperon/call/client.h"
#include "chaperon/grammar/submission.h"
#include "job/ledger.h"
#include "job/ticket.h"

/* What a job's command says and does on a node whose Slurm lacks the plugin, and sjail too. */
#define INERT_COMMAND                                                                              \
	"echo \"sjail: the job did not run: Slurm on $SLURMD_NODENAME has not loaded the plugin "  \
	"spank_sjail.so\n  fix: ask your administrator to enable it there, or set slurm.entry to " \
	"\\\"launcher\\\"\" >&2; exit 125"

struct job {
	struct request *request;
	struct submission options;
	struct ticket ticket;
	struct strv entries; /* in the ledger, one for each component; none for a step */
	bool reserved;	     /* in the budget */
	bool rejected;	     /* Slurm surely has no such job */
	struct client_call call;
	struct client_extras extras;
};

/* Parses the command line. Every job_begin() needs a job_end(). */
int job_begin(struct job *job, struct request *request, enum submit_client client, struct err *err);
/* Takes back the entries and the budget of a job that Slurm does not have, and frees the rest. */
void job_end(struct job *job);

/* If the user only asked for help or the version, has the real client say it, with *@status. */
bool job_only_informs(struct job *job, int *status, struct err *err);

/* Reads the input variables, and the files that name nodes. */
int job_read_options(struct job *job, struct err *err);
/* The absolute directory that component @index runs in. */
char *job_work_dir(const struct job *job, size_t index);
/* The words after the options. A component without any has those of the next that has some. */
const struct strv *job_command(const struct job *job, size_t index);
/* Names each component that the user did not. */
int job_default_name(struct job *job, const char *name, struct err *err);

/* Starts the ticket, with a task for each component: its directory, variables and open mode. */
int job_start_ticket(struct job *job, struct err *err);
/* Completes it. The call's environment must be final. */
void job_seal_ticket(struct job *job);

/* Adds the next component's ledger entry. The client, line, directory and time are filled in. */
int job_add_entry(struct job *job, struct ledger_record *record, struct err *err);
/* The same, with a link to @program. Slurm is given that as the command, and queries say @shown. */
int job_add_command(struct job *job, const char *shown, const char *program, struct err *err);
/* Checks dependencies and the budget, once all entries exist. */
int job_reserve(struct job *job, struct err *err);
/* Appends component @index's options and its directory to the call, and describes it. */
int job_emit(struct job *job, size_t index, struct err *err);
/* Runs the call. */
int job_run(struct job *job, struct err *err);
