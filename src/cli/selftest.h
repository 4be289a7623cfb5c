/* --self-test: each promise, tried with canaries under the user's own policy. */
#pragma once

#include "cli/cli.h"

cli_action selftest_command;
