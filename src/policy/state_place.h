/* Where the state directory may be, and where to advise moving it. */
#pragma once

#include "policy/path_trust.h"

/* Does @tree hold the walked path or a link on the way to it, or lie within it? */
bool walk_reaches(const struct walk *walk, const char *tree);

/*
 * A place for state beside the project, outside the home and every writable tree if there is one.
 * NULL if the user seems to own no such directory. Only advice: nothing is made or trusted.
 */
char *state_suggest_dir(const struct policy *policy);
/* Sets the remedy of @err to the line of config that moves the state. Returns -1. */
int state_advise_move(const struct policy *policy, struct err *err);

/* Refuses a policy whose jail could change its own state, or that of the user's other jails. */
int state_check_unwritable(const struct policy *policy, struct err *err);
/* Refuses a state directory that an earlier jail could write. @env is the caller's. */
int state_check_unplanted(const struct policy *policy, char *const *env, struct err *err);

/* Appends the words that make sbatch ask whether Slurm takes a job that starts in @directory. */
void state_probe_words(struct strv *args, const char *directory);
