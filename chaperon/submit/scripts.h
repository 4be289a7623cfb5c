/* srun's --prolog and --epilog, which run on this host: the user's inside the jail. */
#pragma once

#include "chaperon/submit/hook.h"

struct scripts {
	struct hook hook;
	bool prolog_due;
};

/* Appends to component @index's words. Call it once the call's forbid_exec is known. */
int scripts_emit(struct scripts *scripts, struct job *job, size_t index, struct err *err);
/*
 * A real srun that may not start programs cannot run a hook or the site's scripts, so then they
 * run before and after it. @option is "prolog" or "epilog".
 */
int scripts_run_apart(struct job *job, const char *option, struct err *err);
