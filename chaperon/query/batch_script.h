/* `scontrol write batch_script`. */
#pragma once

#include "chaperon/query/scontrol.h"

command_handler batch_script_write;
