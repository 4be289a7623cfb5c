/*
 * Where things are in a jail whose backend cannot mount them at the plan's paths. The jail's own
 * environment holds the list, so that a job can translate what another jail handed it. These
 * functions only change strings, and nothing outside a jail relies on them.
 */
#pragma once

#include "base/strv.h"

/* Pairs of lines: a path of the plan, then where it is. The longest match counts. */
#define RELOCATION_VARIABLE "SJAIL_MOVED"
#define RUNTIME_VARIABLE "SJAIL_RUNTIME"

/* Adds to the list in @env. A @place that equals @path exempts it from a move of its parent. */
void relocation_note(struct strv *env, const char *path, const char *place);

/* Rewrites *@path from the jail with the environment @from (NULL: the plan) for that with @to. */
void relocation_carry_path(char **path, char *const *from, char *const *to);
/* Rewrites each value of @env, which came from another jail or none, for the jail with @to. */
void relocation_carry_env(struct strv *env, char *const *to);
