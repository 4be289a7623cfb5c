/* Resolving a host, and connecting to one of its addresses. */
#pragma once

#include "policy/hostrule.h"

#define ADDRESSES_MAX 16

struct addresses {
	struct address v[ADDRESSES_MAX];
	size_t n;
};

int dial_resolve(struct addresses *found, const struct host *host, struct err *err);
/* Returns a non-blocking socket to the first address that answers, and its index; or -1. */
int dial_any(const struct addresses *addresses, unsigned int port, size_t *index);
/* Does an interface of this machine have @address? True if that cannot be found out. */
bool dial_is_own(const struct address *address);
