/* sjail --stop and --resume. */
#pragma once

#include "cli/cli.h"

cli_action stop_command, resume_command;
