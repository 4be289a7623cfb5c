/* Queries to the fence's name server. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "fence/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void resolve(const void *context, const char *name, struct places *found)
{
	(void)context;
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")])
		abort();
	places_add(found, name, &(struct address){ AF_INET, { 192, 0, 2, 7 } }, 0);
	places_add(found, name, &(struct address){ AF_INET6, { 0x20, 1, 0xd, 0xb8 } }, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_buf struct buf reply = { 0 };

	if (size <= DNS_QUERY_MAX && dns_answer(&reply, data, size, resolve, NULL) != !!reply.len)
		abort();
	return 0;
}
