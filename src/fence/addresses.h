/*
 * Slurm knows one address of a node, so the project's jails tell each other the rest, through one
 * directory of the project's state. These functions are for the fence's monitor.
 */
#pragma once

#include "base/buf.h"
#include "fence/fence.h"

/* Tells this host's, once. Failing costs the peers only this host's other interfaces. */
void addresses_publish(const struct fence_spec *spec);
/* Appends a line ADDRESS@HOST for each address that was told. */
int addresses_list(const struct fence_spec *spec, struct buf *lines, struct err *err);
