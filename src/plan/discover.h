/*
 * What sjail maps without being asked. The project, the private homes and every tree that an
 * earlier jail could write are hostile here: no link or pointer in them may widen this jail.
 */
#pragma once

#include "plan/host_path.h"
#include "policy/policy.h"

/* Found paths in one list. Past it, software is left out. */
#define DISCOVER_RULES_MAX 1024

/* Resolves @path, unless a link on the way could have been planted. */
bool discover_resolve(const struct policy *policy, const char *path, struct resolved *found);
/* The account's home, canonical, if $HOME names another place; else NULL. The caller frees it. */
char *discover_other_home(const struct policy *policy);
/* Is @found too much to show: the home, a parent of it or of secrets, everybody's directory? */
bool discover_too_wide(const struct policy *policy, const struct resolved *found);
/* Is @path on a Windows drive under WSL? */
bool discover_on_windows(const char *path);

/* software.c: maps what @env points to, as far as policy->tools allows. */
void discover_software(struct policy *policy, char *const *env);
/* Maps the one program at @path, with its installation, whatever policy->tools says. */
void discover_program(struct policy *policy, const char *path, const char *why);
