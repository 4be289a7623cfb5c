#pragma once

#include <errno.h>
#include <openssl/err.h>
#include <string.h>

#include "base/err.h"

/* Starts an error with OpenSSL's reason. Returns -1. */
static inline int openssl_fault(struct err *err, const char *what)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	return err_set(err, "%s: %s", what, reason ? reason : strerror(errno));
}
