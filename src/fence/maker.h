/* The process that makes Unix datagram sockets in an empty network namespace. */
#pragma once

/*
 * Returns its channel, with which it ends; or -1 with errno set, to EOPNOTSUPP if this host has no
 * namespaces to give. A frame's type is how many sockets to make, and the answer's is an errno.
 */
int maker_start(void);
/* Makes one socket, or a pair, in the caller's own namespace. Returns -1 with errno set. */
int maker_make(int *made, unsigned int count);
