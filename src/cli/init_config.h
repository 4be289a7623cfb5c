/* --init-config: a commented config file to start from. */
#pragma once

#include "cli/cli.h"

cli_action init_config_command;
