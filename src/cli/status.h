/* sjail --status: outside, the user's running jails on this host; inside, this jail. */
#pragma once

#include "cli/cli.h"

cli_action status_command;
