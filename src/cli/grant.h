/* sjail --grant and --revoke, and the list of denied hosts at exit. */
#pragma once

#include "policy/policy.h"

/* Allows the rule @host in the project's jails, running and later, and says so on stderr. */
int grant_host(const struct policy *policy, const char *host, struct err *err);
/* Takes a grant back. Connections that are open stay open. */
int revoke_host(const struct policy *policy, const char *host, struct err *err);
/*
 * Lists on stderr the hosts refused to this jail from @since (seconds since the epoch) on, except
 * those granted since, and its agent's background traffic.
 */
void report_denied_hosts(const struct policy *policy, int64_t since);
