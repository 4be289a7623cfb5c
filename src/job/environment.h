/* Slurm works on an environment that the chaperon made. This puts its work onto the user's. */
#pragma once

#include "base/strv.h"

/*
 * Applies to @user what turned @baseline into @result: variables added, changed and removed. A
 * value that grew around the baseline's (a prolog's PATH=/site/bin:$PATH) grows around the user's.
 */
void env_apply_changes(struct strv *user, char *const *baseline, char *const *result);
