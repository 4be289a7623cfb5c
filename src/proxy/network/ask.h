/* The network side's end of protocol.h. Any thread may call these; each waits for its answer. */
#pragma once

#include "proxy/network/sigv4.h"
#include "proxy/network/tls.h"
#include "proxy/placeholder.h"

/* The host that a client has asked for. */
struct remote {
	const char *protocol; /* "http", "connect" or "socks5" */
	struct host host;     /* with no name until the client has given one */
	unsigned int port;
	struct digest receipt; /* for the connection that was last made to it */
	bool limited;	       /* on that connection, each request needs ask_admit() */
	char address[INET6_ADDRSTRLEN];
};

/* Plain HTTP that goes to an upstream proxy: the monitor has sent the first line and Host. */
struct begun {
	bool sent;
	char *login; /* that it gave there, to scrub the reply of */
};

/* A request that wants a credential, on the connection @server. */
struct use {
	const struct remote *remote;
	int server;
	size_t credential;
	const struct http_message *request;
};

struct new_login {
	char *tokens[TOKEN_ID + 1];
	int64_t lifetime;
};

/* Connects the closed @server if policy allows it. @request and @begun are for plain HTTP only. */
int ask_connect(struct remote *remote, struct stream *server, const struct http_message *request,
		struct begun *begun, struct err *err);
/* Fails unless policy lets @request go to @remote. @objection may be NULL. See screen.h. */
int ask_admit(const struct remote *remote, const struct http_message *request, bool fetches,
	      const char *objection, struct err *err);
/* Has it recorded that the client was denied for @reason, and fills @err. Returns -1. */
int ask_record_denial(const struct remote *remote, const char *reason, struct err *err);
/* Has @fault recorded, which ended the connection. */
void ask_record_fault(const struct remote *remote, const struct err *fault);

int ask_tls_setup(const struct remote *remote, int server, struct tls *tls, struct err *err);
int ask_certificate(const struct remote *remote, int server, struct buf *der, struct err *err);
/* The caller frees it. */
char *ask_secret(const struct use *use, struct err *err);
int ask_signing_key(const struct use *use, const struct sigv4_scope *scope, struct sigv4_key *key,
		    struct err *err);
/* Returns the channel that ask_refresh_end() must get, or -1. The caller frees the tokens. */
int ask_refresh_begin(const struct use *use, char **refresh, char **access, struct err *err);
/* Frees the tokens of @login. Touches @err only on failure. */
int ask_refresh_end(int channel, struct new_login *login, struct err *err);
