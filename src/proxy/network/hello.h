/* Finds the server name in the first bytes that a client sends through a tunnel. */
#pragma once

#include "policy/hostrule.h"

enum hello_kind {
	HELLO_INCOMPLETE, /* more bytes are needed */
	HELLO_NOT_TLS,
	HELLO_NAMELESS,
	HELLO_NAMED,
	HELLO_MALFORMED,
};

/* Fills @name for HELLO_NAMED. @port only sets how readily bytes count as TLS. */
enum hello_kind hello_parse(const void *data, size_t len, unsigned int port, struct host *name);
