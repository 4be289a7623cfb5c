/* The channel's requests for a file's ACL, whose ids a jail's user namespace cannot express. */
#pragma once

#include "jail/supervisor/channel_requests.h"

/* How many descriptors the request called @name comes with: one for these two, else none. */
size_t acl_request_fds(const char *name);
/* NAME, with a descriptor. The result has "errno" and, in base64, "value". */
int acl_request_get(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err);
/* NAME VALUE, with a descriptor. The result has "errno". */
int acl_request_set(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err);
