/* POSIX ACLs, as the kernel passes them in extended attributes. */
#pragma once

#include <endian.h>
#include <stdint.h>

#include "base/text.h"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"
#define ACL_ENTRIES_MAX 500 /* in base64, this fits a request to the supervisor */
#define ACL_TAG_USER 0x02
#define ACL_TAG_GROUP 0x08

/* Little-endian. */
struct acl {
	uint32_t version;
	struct acl_entry {
		uint16_t tag, permissions;
		uint32_t id;
	} entries[ACL_ENTRIES_MAX];
};

static inline bool acl_is_name(const char *name)
{
	return streq(name, ACL_ACCESS_NAME) || streq(name, ACL_DEFAULT_NAME);
}

/* The number of entries in @size bytes, or 0 if that is getxattr(2)'s -1. */
static inline size_t acl_count(long size)
{
	return size < 0 ? 0 : (size_t)size / sizeof(struct acl_entry);
}
