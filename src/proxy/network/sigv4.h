/* AWS Signature Version 4: signing again a request that the jail signed with placeholder keys. */
#pragma once

#include "proxy/digest.h"
#include "proxy/network/http.h"

struct sigv4_scope {
	char *region, *service;
	struct strv headers; /* those that the client signed */
};

void sigv4_scope_free(struct sigv4_scope *scope);
#define auto_sigv4_scope __attribute__((cleanup(sigv4_scope_free)))

/* Signs for one day, region and service. The monitor keeps the secret that it is derived from. */
struct sigv4_key {
	char *id;
	char *token; /* NULL for long-term keys */
	time_t time;
	struct digest derived;
};

void sigv4_key_free(struct sigv4_key *key);
#define auto_sigv4_key __attribute__((cleanup(sigv4_key_free)))

/* False unless @authorization, which may be NULL, is a signature by the placeholder key. */
bool sigv4_parse(const char *authorization, struct sigv4_scope *scope);
/* Must the whole body be in request->body? Not if the request states its hash. */
bool sigv4_needs_body(const struct http_message *request);
/* Replaces the request's signature with one by @key. */
int sigv4_sign(struct http_message *request, const struct sigv4_scope *scope,
	       const struct sigv4_key *key, struct err *err);
