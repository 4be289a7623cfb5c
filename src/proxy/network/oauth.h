/*
 * OAuth refresh. The proxy is no OAuth client: the agent makes its own request with a placeholder,
 * and the proxy swaps tokens on the way out and on the way back.
 */
#pragma once

#include "proxy/network/ask.h"
#include "proxy/network/exchange.h"
#include "proxy/network/service.h"

/* Is the whole @request a refresh with the placeholder of @credential? */
bool oauth_is_refresh(const struct credential *credential, const struct http_message *request);
/*
 * Why the refresh @request must not be sent, or NULL. Its reply becomes the
 * user's real login, so no server may be able to read it as a request for another.
 */
const char *oauth_objection(const struct http_message *request);
/* Carries the refresh out, has the new tokens saved, and answers the client with placeholders. */
int oauth_refresh(struct offered *offered, const struct use *use, struct exchange *exchange,
		  struct err *err);
