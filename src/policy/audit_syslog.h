/* The audit log's copy in syslog. */
#pragma once

#include "base/err.h"

/* Sends @message at authpriv.info with the tag "sjail". Unlike syslog(3), it reports a failure. */
int audit_syslog_send(const char *message, struct err *err);
/* Fails as that would if no daemon listens, but sends nothing. */
int audit_syslog_check(struct err *err);
