/* Where a jail may make no namespaces, a container runtime would blame the administrator. */
#pragma once

#include "plan/draft.h"

/* Is @command the name of a runtime that cannot start under @policy? */
bool runtime_is_off(const struct policy *policy, const char *command);
/* Puts sjail-no-containers in the place of each such runtime that the jail would have. */
void draft_container_runtimes(struct draft *draft);
/* With containers on, preloads the library that adapts the runtimes to the jail. */
void draft_container_env(struct draft *draft);
