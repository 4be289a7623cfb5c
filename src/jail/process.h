/* Changes to the calling process on its way into a jail. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "base/err.h"

/* Signals as bit sets: signal N is bit N-1. */
struct signal_state {
	uint64_t ignored, blocked;
};

void signals_save(struct signal_state *state);
void signals_restore(const struct signal_state *state);
/* Saves the state, blocks every signal, and makes sure that children can be waited for. */
void signals_hold(struct signal_state *state);

/* Gives up every capability for good, sets no_new_privs, and turns non-dumpable. */
int process_drop_privileges(struct err *err);
/* Overwrites the arguments and the environment that /proc shows, and takes @name. */
int process_wipe(const char *name, struct err *err);
/* Lowers the limits that are above zero. */
int process_limit(int64_t processes, int64_t memory_mb, struct err *err);
/* fork(2) with clone(2) @flags. The caller must have one thread. */
pid_t process_clone(unsigned long flags);
