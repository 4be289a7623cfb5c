/* --check-config: is a file fit to be a layer of the policy? */
#pragma once

#include "cli/cli.h"

cli_action check_config_command;
