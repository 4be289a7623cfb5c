/*
 * The reaper: the process outside that every process of a jail descends from, on the backends where
 * sjail does not own the PID namespace. When the supervisor lets go or dies, it kills them all and
 * removes the stage.
 */
#pragma once

#include "fence/file_guard.h"
#include "jail/backend/jail_state.h"

/* Starts the jail's first process as a child, with @control. Returns its pid, or -1. */
typedef pid_t reaper_task(const struct jail *jail, int control, void *context, struct err *err);

/* Also starts the fence, with @guard (which may be NULL), if the jail needs it. */
int reaper_start(struct jail *jail, int control, reaper_task *task, void *context,
		 const struct guard *guard, struct err *err);
/* Has the reaper run the program @argv, with @control as descriptor 3 and @extra (or -1) as 4. */
int reaper_run(struct jail *jail, int control, char *const *argv, char *const *env, int extra,
	       struct err *err);
/* Returns once no process of the jail is left. */
void reaper_stop(struct jail *jail);
