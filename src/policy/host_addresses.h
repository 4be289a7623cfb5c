/*
 * Slurm knows one address of a node, and MPI uses the others. So hosts tell each other of theirs
 * through the project's state. A failure costs the peers only those other addresses. Both functions
 * go through state_call(), so @policy must last as long as the process.
 */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

/* @addresses has one on each line. */
void host_addresses_publish(const struct policy *policy, const char *host, const char *addresses);
/* Appends what @host has published, in that form. */
void host_addresses_read(const struct policy *policy, const char *host, struct buf *addresses);
