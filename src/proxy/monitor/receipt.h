/*
 * A receipt says that the monitor connected one socket to one host. The network side shows both to
 * get a secret, so the monitor keeps no table of connections, and none of them open.
 */
#pragma once

#include "proxy/digest.h"
#include "proxy/monitor/route.h"

int receipt_make(const struct route *route, int server, struct digest *receipt, struct err *err);
bool receipt_is_for(const struct route *route, int server, const struct buf *receipt);
