/* The little of HTTP that the monitor needs too. */
#pragma once

#include "base/buf.h"

/* To and from %XX, for all but letters, digits and "-_.~". */
void http_escape(struct buf *out, const char *text, size_t len);
void http_unescape(struct buf *out, const char *text, size_t len);

/* Starts an error that the client is to get with the HTTP @status. Returns -1. */
int http_fault(struct err *err, int status, const char *format, ...) PRINTF_LIKE(3);
