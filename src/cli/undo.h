/* The commands about a project's checkpoints. */
#pragma once

#include "cli/cli.h"

cli_action diff_command, undo_command, checkpoints_command, remove_checkpoints_command;
