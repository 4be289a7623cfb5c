/* What hostrule.c needs of hostaddr.c, beside the part of policy/hostrule.h that it implements. */
#pragma once

#include "policy/hostrule.h"

unsigned int address_bits(const struct address *address);
bool address_in_range(const struct address *address, const struct address *base,
		      unsigned int prefix);
/* The IPv4 address that a NAT64 or 6to4 address leads to; any other address as it is. */
struct address address_unwrapped(const struct address *address);
/* The prefix of the special block that holds @address; all its bits if there is none. */
unsigned int address_block_prefix(const struct address *address);
/* Splits at the port's colon. The caller frees *@host; *@port points into @text, or is NULL. */
int host_split(const char *text, char **host, const char **port, struct err *err);
