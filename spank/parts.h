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
enum verdict force_verdict(spank_t spank);
/* Moves the job's own variables out of the way. Returns false if one did not fit. */
bool force_set_aside(spank_t spank);
/* In a task's own process: the option that would take it round sjail-enter, or NULL. */
const char *force_obstacle(spank_t spank, int argc, char *const *argv);

/* helper.c */
/* The job's variable @name, or NULL. It is valid until the job's environment changes. */
const char *job_getenv(spank_t spank, const char *name);
/* Runs sjail-enter as the job's user, never as root. Returns its exit status, or -1. */
int run_enter(spank_t spank, const char *const *argv);
