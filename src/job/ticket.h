/*
 * The ticket: all that the user asked of a job or step, with the policy of its submission. Slurm
 * carries it as opaque text in variables, and sjail-enter reads it on the node. Only a batch job's
 * script travels apart: readable for the site's hooks, at the end of the submitted script.
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#define TICKET_VERSION 2       /* a batch job of version 1 has all of its ticket in the script */
#define TICKET_MAX (32U << 20) /* decoded */

/* Set for the real client: 1 if the plugin is to hand the job's tasks to sjail-enter, else 0. */
#define TICKET_PLUGIN_VARIABLE "SJAIL_USE_PLUGIN"
/* The same again, under a name that outlasts a hook's --export=NONE. Older tickets lack it. */
#define TICKET_KEPT_PLUGIN_VARIABLE "SLURM_SJAIL_USE_PLUGIN"

#define FIRST_RELEASE_WITH_MKDIR 2302 /* of the directories of output files */

/* What the tasks of one component run. Strings may be NULL, except @cwd. */
struct ticket_task {
	struct strv argv; /* for a script or --multi-prog, only the arguments */
	struct strv env;  /* the user's, after --export */
	char *cwd;
	char *stdio[3];	  /* file name patterns, opened on the node; NULL keeps Slurm's stream */
	char *multi_prog; /* the text of the configuration */
	char *prolog, *epilog;
	bool append;
	bool label;	    /* srun --label, for the files in @stdio */
	bool keep_job_name; /* SLURM_JOB_NAME is the user's: Slurm's is only the step's name */
};

struct ticket {
	struct json_object *policy; /* frozen */
	char *nonce;
	char *script;	      /* a batch job's; NULL for a step */
	char *entry;	      /* a batch job's, in the ledger */
	char *submit_dir;     /* NULL for a step of a job that exists */
	char *nodes;	      /* of the job that a step joins, as a host list; may be NULL */
	char *tmp_fs;	      /* Slurm's TmpFS */
	char *state_stamp;    /* see state_stamp(); may be NULL */
	struct strv baseline; /* the environment that the real client was given */
	int64_t release;      /* of Slurm: 2205 for 22.05 */
	bool needs_plugin;
	bool quiet;	/* a batch job that fails does not describe its jail */
	bool login_env; /* start from a login shell's environment, as --export=NONE does */
	struct ticket_task *tasks;
	size_t task_count;
};

void ticket_free(struct ticket *ticket);

/* Ends a script with the user's, as lines that no shell, sbatch or plugin gives meaning to. */
void ticket_to_script(const struct ticket *ticket, struct buf *script);
/* Adds the rest of the ticket to an environment, in pieces that execve(2) accepts. */
void ticket_to_env(const struct ticket *ticket, struct strv *env);

/* These fill a zeroed ticket. They return 1, or 0 if there is none, or -1 if it is damaged. */
int ticket_from_batch(struct ticket *ticket, const char *script, char *const *env, struct err *err);
int ticket_from_env(struct ticket *ticket, char *const *env, struct err *err);
/* As ticket_from_batch(), without the variables: from version 2 it fills in @script alone. */
int ticket_from_script(struct ticket *ticket, const char *script, struct err *err);
/* From the decoded text. Returns 1 or -1. */
int ticket_parse(struct ticket *ticket, const char *text, size_t len, struct err *err);
