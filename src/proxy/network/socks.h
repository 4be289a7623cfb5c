/* The server's side of SOCKS5 (RFC 1928 and 1929), for CONNECT only. */
#pragma once

#include "policy/hostrule.h"
#include "proxy/network/stream.h"

#define SOCKS_VERSION 5

/*
 * Reads a client's request. With @digest, the client must give the password that it is of. On a
 * fault the client has been told, as far as SOCKS can.
 */
int socks_accept(struct stream *client, const char *digest, struct host *host, unsigned int *port,
		 struct err *err);
/* Answers the request: with success if @fault is NULL. */
int socks_answer(struct stream *client, const struct err *fault);
