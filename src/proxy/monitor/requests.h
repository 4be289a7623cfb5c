/* The monitor's end of protocol.h. */
#pragma once

#include "proxy/monitor/proxy.h"

/*
 * Answers the requests on @channel until it ends. Returns -1 after one that a sound network side
 * never makes, which gets no answer and is in the audit log.
 */
int requests_serve(const struct proxy *proxy, int channel);
