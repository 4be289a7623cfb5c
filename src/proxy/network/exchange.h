/* One request and its reply, streamed in both directions at once. */
#pragma once

#include "proxy/network/http.h"
#include "proxy/network/scrub.h"

struct exchange {
	struct stream *client, *server;
	struct http_message *request; /* its head has been read, and is as it is to be sent */
	struct scrubber scrubber;     /* for the reply */
	bool carries_secret;	      /* so a reply that cannot be scrubbed is refused */
	bool begun;		      /* the monitor has sent the request's first line */
	bool reused;		      /* @server has carried an earlier request */
	void (*on_request_sent)(void *context); /* optional; called once all of it is queued */
	void *context;
	bool silent;   /* after a fault, the client is to be told nothing more */
	bool reusable; /* both streams can carry another request */
};

void exchange_free(struct exchange *exchange);
#define auto_exchange __attribute__((cleanup(exchange_free)))

/* Relays the request and the reply, and the WebSocket if they agree on one. */
int exchange_run(struct exchange *exchange, struct err *err);
/* Makes the head of @reply fit to send to the client. */
int exchange_adapt_reply(struct exchange *exchange, struct http_message *reply, struct err *err);
