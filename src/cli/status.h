/* sjail --status: outside, the user's jails and their jobs on all hosts; inside, this jail. */
#pragma once

#include "cli/cli.h"

cli_action status_command;
