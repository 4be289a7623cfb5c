/*
 * A login on one of the cluster's own hosts is a shell outside the jail, with the user's files and
 * Slurm. So no rule and no grant opens their login ports, through the proxy or the fence.
 */
#pragma once

#include "policy/hostrule.h"

/* What every remedy that would open a login port of some other host has to add. */
#define LOGIN_WARNING "a login there runs outside the jail, with all that the account can reach"

/* The ports of ssh, telnet and rsh, and those that this host's sshd is configured with. */
bool port_is_login(unsigned int port);
/* Is @address on a network that this host is plugged into? */
bool address_is_neighbour(const struct address *address, bool in_doubt);
/* Reads sshd's configuration now, for a process that is about to lose its files. */
void logins_read_ports(void);

/*
 * hostrule_decide(), with the cluster's login ports closed. For those ports alone it asks Slurm,
 * through a chaperon that gets @helper_env. It never resolves the name in @to. Thread-safe.
 */
struct verdict logins_decide(const struct policy *policy, char *const *helper_env,
			     const struct destination *to);
/* The same for a name that the user typed outside, which is resolved if the port is a login's. */
struct verdict logins_decide_typed(const struct policy *policy, const struct destination *to);
/* Fills the remedy for a verdict that closes a login. Returns -1. */
int logins_remedy(struct verdict verdict, struct err *err);
