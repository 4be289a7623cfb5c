/* Requests to a host whose rules have a limit: see policy/request_limit.h. */
#pragma once

#include "proxy/network/ask.h"

/* Why a server may act on more than the method and path of @request, as a clause; or NULL. */
const char *screen_objection(const struct http_message *request);
/* Is @request, with all of its body read, git-lfs's request to download? Rewrites the body if so.
 */
bool screen_lfs_download(struct http_message *request);
/*
 * Has the monitor decide on @request, which is as it is to be sent, if @remote is limited. May read
 * its body from @client.
 */
int screen_request(const struct remote *remote, struct http_message *request, struct stream *client,
		   struct err *err);
