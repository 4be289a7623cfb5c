/* Where this host's Slurm clients are, and what they get of the environment outside. */
#pragma once

#include "policy/policy.h"

#define CLIENTS_NOWHERE "/dev/null"

/*
 * Appends each program called @name that may run outside the jail, in the order that a shell would
 * try them. The first is the one to run; it may be a site's wrapper of a later one.
 */
void clients_locate(const struct policy *policy, const char *name, struct strv *paths);
/* The first of those. If there is none, a path in CLIENTS_NOWHERE, which cannot be run. */
char *clients_path(const struct policy *policy, const char *name) __attribute__((returns_nonnull));
/* For sjail's own questions: the first that is no wrapper, if any, unless slurm.bindir is set. */
char *clients_real_path(const struct policy *policy, const char *name)
	__attribute__((returns_nonnull));
/* True unless @path is plainly one of Slurm's own programs. */
bool clients_is_wrapper(const char *path);
/* Is the program that this host runs for the client @name a wrapper? */
bool clients_has_wrapper(const struct policy *policy, const char *name);

/* Does @value name a file, present or not, that a jail can or could write? */
bool clients_value_is_writable(const struct policy *policy, const char *value);
/* Replaces the submit host's Slurm configuration by the one that slurmstepd put in @slurm_env. */
void clients_use_node(struct policy *policy, char *const *slurm_env);
/* For a copy of slurm.env, before all clients are located: drops directories that can add none. */
void clients_shorten_search(const struct policy *policy, struct strv *env);
