/* --log: the project's audit records and Slurm's late notices, as a table or as JSON lines. */
#pragma once

#include "cli/cli.h"

cli_action log_command;
