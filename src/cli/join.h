/* sjail --join. */
#pragma once

#include "cli/cli.h"

cli_action join_command;
