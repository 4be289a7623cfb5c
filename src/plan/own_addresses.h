/* The user's own mail addresses, to which a job's --mail-user carries nothing out. */
#pragma once

#include "policy/policy.h"

/* Adds to slurm.mail those in the real home's git config and .forward, unless a jail wrote them. */
void own_addresses_discover(struct policy *policy);
