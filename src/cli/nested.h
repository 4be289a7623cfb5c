/* sjail within a jail, where it can only explain, and run commands under the same policy or less.
 */
#pragma once

#include "cli/cli.h"

/* What the surrounding jail says of itself, or NULL outside one. The caller owns it. */
struct json_object *inside_view(void);
/* Runs the command in place of this process. */
cli_action inside_command;
/* "rw", "ro" or "absent": what the kernel says of @path. */
const char *inside_access(const char *path);
