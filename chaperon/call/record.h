/* A request's records in the audit log. */
#pragma once

#include "chaperon/call/client.h"

/* Such a request is served even if it cannot be recorded or counted. */
bool request_stops_work(const struct request *request);
/* Records the request before the real client first runs, which it must not if this fails. */
int record_allowed(struct request *request, const struct client_call *call, struct err *err);
/* Records how it ended: with the wait status @status, or, if that is -1, refused for @cause. */
void record_end(struct request *request, int status, bool over_rate, const struct err *cause);
