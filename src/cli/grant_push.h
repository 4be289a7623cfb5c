/* sjail --grant-push, and taking it back. */
#pragma once

#include "cli/cli.h"

cli_action grant_push_command;
/* Returns 1 if cli->argument is a repository's address, now revoked; 0 if it is none; or -1. */
int revoke_push(const struct cli *cli, struct err *err);
