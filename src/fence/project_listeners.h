/*
 * Each step's fence keeps the cookies of its jail's listening sockets in a table in the step's
 * directory, for the project's other jails on the node. These functions are for the monitor.
 */
#pragma once

#include <stdint.h>

#include "fence/fence.h"

#define LISTENERS_MAX 16384

/* Opens this step's table, empty, for writing. Returns -1 with errno set outside a job. */
int project_listeners_create(const struct fence_spec *spec);
bool project_listeners_have(const struct fence_spec *spec, uint64_t cookie);
