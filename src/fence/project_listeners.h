/*
 * Each step's fence records the cookies of its jail's listening sockets in the step's directory,
 * for the project's other jails on the node. These functions are for the monitor.
 */
#pragma once

#include <stdint.h>

#include "fence/fence.h"

/* Outside a job it does nothing. If the record cannot be made, the other jails are refused. */
void project_listeners_note(const struct fence_spec *spec, uint64_t cookie, bool listening);
bool project_listeners_have(const struct fence_spec *spec, uint64_t cookie);
