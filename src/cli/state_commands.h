/* The commands that list and remove private homes and other state. */
#pragma once

#include "cli/cli.h"

cli_action state_list_command, state_remove_home_command, state_remove_command, state_trust_command;
