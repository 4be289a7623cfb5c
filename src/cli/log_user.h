/* `--user NAME`: another user's state, reached with that user's rights alone. */
#pragma once

#include "cli/cli.h"

/* Becomes @name for good, and fills the zeroed @policy as far as that user's state. */
int log_user_become(const struct cli *cli, const char *name, struct policy *policy,
		    struct err *err);
/* Appends the directory of each project in each of the user's state directories. */
int log_user_projects(const struct policy *policy, struct strv *directories, struct err *err);
