/*
 * Slurm knows one address of a node, so the project's jails tell each other the rest: as empty
 * files named ADDRESS@HOST, in one directory of the project's state. One listing then answers for
 * any number of hosts. These functions are for the fence's monitor.
 */
#pragma once

#include "base/buf.h"
#include "fence/fence.h"

/* Tells this host's, once. Failing costs the peers only this host's other interfaces. */
void addresses_publish(const struct fence_spec *spec);
/* Appends the name of each file as a line. */
int addresses_list(const struct fence_spec *spec, struct buf *lines, struct err *err);
