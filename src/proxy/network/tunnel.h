/* Copying between two streams, in both directions and with back-pressure. */
#pragma once

#include "proxy/network/stream.h"

/* Pipes count against a quota of the user's, so only this many flows splice at a time. */
#define TUNNEL_PIPES_MAX 16

/*
 * Relays only what @server says, until client->in holds something. Returns false if the client
 * closed without a word, or the server is gone.
 */
bool tunnel_await_client(struct stream *client, struct stream *server);
/* Relays until both directions have ended, starting with what the streams already hold. */
void tunnel_run(struct stream *client, struct stream *server);
