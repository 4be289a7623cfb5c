/* Which new protected files are what ordinary work leaves behind, and run nothing. */
#pragma once

#include "policy/policy.h"

/*
 * May @path, which is canonical but for its last name, stay? @listed holds every protected path
 * of the project, and so those that are judged too. What is not understood is not harmless.
 */
bool harmless_file(const struct policy *policy, const char *path, const struct strv *listed);
