/* `sjail-proxy --prepare`: which credentials a jail is offered, and what it holds instead. */
#pragma once

#include "policy/policy.h"

/*
 * Writes the proxy's state, with the key of a new authority, to @state, and returns what
 * policy/proxy_kit.c needs; that holds no secret. Without "certificate", nothing is on offer.
 *
 *   certificate   the authority's, as PEM
 *   env           NAME=placeholder
 *   logins        the files for the jail's home: an object for each path
 *   files         the canonical paths that AWS keys are read from
 */
struct json_object *prepare_credentials(const struct policy *policy, bool in_job, int state,
					struct err *err);
