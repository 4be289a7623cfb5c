/*
 * Older kernels drop an NFS name whose look-up is interrupted, and every mount on it. A jail can do
 * that at will, and use the moment until the mount is restored.
 */
#pragma once

#include "plan/plan.h"

#define NFS_RACE_GAP "nfs-hide"

/* Does a kernel with these strings of uname(2) have the fault? If in doubt, it does. */
bool nfs_race_in_kernel(const char *release, const char *version);
/* Could a jail on this host detach a mount on an entry of the directory @dir? */
bool nfs_race_in(const char *dir);
/* Fails, unless the gap is accepted, if a jail could so uncover what the steps of @built conceal.
 */
int nfs_race_check(const struct plan *built, const struct policy *policy, struct err *err);
