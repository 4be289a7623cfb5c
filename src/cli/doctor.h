/* --doctor: what this host lacks, and what to do about it. */
#pragma once

#include "cli/cli.h"

cli_action doctor_command;
