/* A name server that forwards nothing. It speaks TCP, since the jail cannot send UDP. */
#pragma once

#include "base/buf.h"
#include "fence/directory.h"

#define DNS_PORT 53
#define DNS_QUERY_MAX 1024
#define DNS_ANSWERS_MAX 32

/* Adds the addresses of @name, a valid host name in lower case, to @found. */
typedef void dns_resolver(const void *context, const char *name, struct places *found);

/* Appends the reply to @query. False, with nothing appended, if it is not one plain question. */
bool dns_answer(struct buf *reply, const unsigned char *query, size_t len, dns_resolver *resolve,
		const void *context);
/* Answers on the stream @socket until it ends, stalls or makes no sense. */
void dns_serve(int socket, dns_resolver *resolve, const void *context);
