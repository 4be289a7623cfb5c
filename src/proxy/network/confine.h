/* Takes from the network side all rights but those to its memory and its descriptors. */
#pragma once

#include "base/err.h"

/* For good, and for every thread that starts later. Needs only seccomp of the kernel. */
int confine_network_side(struct err *err);
