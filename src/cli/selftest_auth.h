/* Where the self-test tries for one of Slurm's credentials. */
#pragma once

#include "policy/policy.h"

/*
 * Appends each socket of munged or sackd that exists on this host: those that a jail's plan keeps
 * out, and those that Slurm itself names. Returns 1 if Slurm has just authenticated this user, so
 * that one of them must work; else 0, or -1.
 */
int selftest_auth_sockets(const struct policy *policy, char *const *env, struct strv *sockets,
			  struct err *err);
