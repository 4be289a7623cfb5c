/*
 * The hook stands in for a command that the real client would run on this host: salloc's, and
 * srun's prolog and epilog. It is the chaperon's own program. It sends the environment that Slurm
 * gave it, the shim runs the user's command inside, and the hook ends as that did.
 */
#pragma once

#include "chaperon/submit/job.h"

#define HOOK_VARIABLE "SJAIL_HOOK"

struct hook {
	struct job *job;
	/* Called when a hook has started: has the shim start the command, under @env. */
	int (*start)(struct hook *hook, char *const *env, struct err *err);
	void *context;
};

/* Arranges for the job's call to be heard through @hook. The command must be CHAPERON_PATH. */
int hook_install(struct hook *hook, struct err *err);
/* Ends the hook that is waiting. */
void hook_release(struct hook *hook, int wait_status);
void hook_remove(struct hook *hook);

void hook_main(void) __attribute__((noreturn));
