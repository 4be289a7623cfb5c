/* Places that only a script or a start-up file names. Nothing here runs or expands such a file. */
#pragma once

#include "plan/plan.h"

/* Appends, once each, the absolute paths that @text spells out beyond its comment lines. */
void named_paths_scan(const char *text, const char *home, struct strv *paths);
/* The same, for the settings file @name of the home: only what it loads or runs. */
void named_paths_in_settings(const char *name, const char *text, const char *home,
			     struct strv *paths);
/* Is the file @name of the home among those? */
bool named_paths_reads(const char *name);
/* Is the directory @path a conda environment, a venv or Spack? */
bool is_installation(const char *path);
/*
 * Maps installations at their installers' default places, unless they hold a credential, and hides
 * the stores of secrets that variables have moved out of the home.
 */
void named_paths_discover(struct policy *policy, char *const *env);
/* Does the absolute @path lead, inside, to the host's own file? Looks only where the jail can. */
bool plan_leads_to_host(const struct plan *plan, const char *path);
/* Appends a clause on the first place that @script names and the jail lacks, whatever the host has.
 */
void named_paths_hint(struct buf *out, const struct plan *plan, const char *script,
		      const char *home);
