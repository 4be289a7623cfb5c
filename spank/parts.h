/* The parts of the plugin. It runs inside Slurm's own programs, so nothing here may abort. */
#pragma once

#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdbool.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* client.c: in sbatch, srun and salloc. */
void client_before_options(void);
int client_jail_option(int value, const char *argument, int remote);
void client_after_options(void);
void client_before_launch(spank_t spank);

/* Set by srun to the option that it found, which no jail could confine. */
#define UNCONFINABLE_VARIABLE "SLURM_SJAIL_UNCONFINABLE"
#define UNCONFINABLE_CAUSE "%s would run outside the sandbox that this site requires"
#define UNCONFINABLE_REMEDY "leave it out; or, except for containers, add --sjail to the command"

/* force.c: the site's enforce.jobs. */
enum verdict {
	VERDICT_FREE,
	VERDICT_JAILED,
	VERDICT_UNKNOWN
};
#define REASON_SIZE 512
/* For VERDICT_UNKNOWN, fills @reason with one printable line. */
enum verdict force_verdict(spank_t spank, char reason[REASON_SIZE]);
/* Moves the job's own variables out of the way. Returns false if one did not fit. */
bool force_set_aside(spank_t spank);
/* In a task's own process: the option that would take it round sjail-enter, or NULL. */
const char *force_obstacle(spank_t spank, int argc, char *const *argv);

/* grant.c */
struct grant {
	const char *account, *partition, *qos; /* within @text; empty if the job has none */
	char text[1024];
};
/* Returns false, with a Slurm error number in errno, if slurmctld does not tell. */
bool grant_find(spank_t spank, struct grant *grant);
/* At the job's end: it may be requeued, and granted something else. */
void grant_forget(spank_t spank);

/* container.c */
/* The option that asks another plugin for a container, or NULL. On a node, ask in init. */
const char *container_option(spank_t spank);
/* In init, before Slurm hands them on: removes such options from the job's variables. */
void container_withdraw(spank_t spank);

/* helper.c */
/* The job's variable @name, or NULL. It is valid until the job's environment changes. */
const char *job_getenv(spank_t spank, const char *name);
struct errand {
	const char *const *argv;
	int input;   /* its stdin, or -1 */
	int seconds; /* if not 0, it is killed after so long, and its status is never known */
};
/*
 * Runs sjail-enter as the job's user, never as root. Returns its exit status, or -1. @said gets
 * the start of its stderr, made printable.
 */
int run_enter(spank_t spank, const struct errand *errand, char said[REASON_SIZE]);
