/* sjail --grant-ro, --grant-rw and --grant-limit, and taking those back. */
#pragma once

#include "cli/cli.h"

/*
 * Grants the absolute @path to @cli's project if --ro or --rw would pass, records that, and says
 * so. With @exact it must be canonical: for a path that a jail chose, and the user was shown.
 */
int grant_path(const struct cli *cli, const char *path, bool writable, bool exact, struct err *err);
/* The same for a @path that must lead to @real, unless that is NULL. */
int grant_path_at(const struct cli *cli, const char *path, const char *real, bool writable,
		  struct err *err);
/* Likewise KEY=VALUE, for one of slurm.limits. */
int grant_limit(const struct cli *cli, const char *text, struct err *err);
/* Returns 1 if @text named a granted path or limit, which is now revoked; 0 if not; or -1. */
int revoke_more(const struct cli *cli, const char *text, struct err *err);
/* As sjail --grant. */
int grant_named_host(const struct cli *cli, const char *host, struct err *err);
/* Runs @action for the project around the current directory. */
int grant_in_enclosing(const struct cli *cli, cli_action *action, struct err *err);
/* After a grant of @kind: approves the open requests for that same @value. */
int grant_answers(const struct cli *cli, const char *kind, const char *value, struct err *err);
