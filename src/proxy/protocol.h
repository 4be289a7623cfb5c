/*
 * How the two processes of the proxy talk. The monitor (monitor/) has the user's rights and reads
 * nothing that the jail sends. The network side (network/) reads all of it, and has no rights but
 * these requests. Both are built from the files in this directory.
 */
#pragma once

#include "base/wire.h"

#define NETWORK_SIDE_PATH PKGLIBEXECDIR "/sjail-proxy-net"
#define PROXY_PROTOCOL_VERSION 3

/* All that the network side starts with. Its environment is empty. */
enum network_fd {
	NETWORK_FD_LISTEN = 3, /* as HELPER_FD_LISTEN */
	/* JSON: "version", "connections", "ends_tls", "password_digest" and "credentials". */
	NETWORK_FD_SETTINGS,
	/*
	 * The network side sends one answer here, once it is confined. After that, each byte asks
	 * for a new channel, which comes as wire_answer() sends it, and end of file ends the proxy.
	 */
	NETWORK_FD_CONTROL,
	NETWORK_FD_COUNT,
};

/*
 * The types of the wire frames on a channel, each with its fields and then those of its answer.
 * ROUTE is a protocol, a host and a port. CONNECTION is a ROUTE and a receipt, and the frame
 * carries the descriptor that came with that receipt. USE is a CONNECTION, a credential's index, a
 * method and a path.
 */
enum monitor_request {
	/*
	 * ROUTE, and for plain HTTP a method and a path; the descriptor, a receipt, whether each
	 * request needs REQUEST_ADMIT, the address to name there, whether the monitor has begun the
	 * request at an upstream proxy, and the login that it gave there.
	 */
	REQUEST_CONNECT = 1,
	REQUEST_RECORD_DENIAL, /* ROUTE, a reason; always the fault for the client */
	REQUEST_RECORD_FAULT,  /* ROUTE, a reason */
	REQUEST_TLS_SETUP,     /* CONNECTION; the trusted authorities, the key of all leaves */
	REQUEST_CERTIFICATE,   /* CONNECTION; a leaf for its host, as DER */
	REQUEST_SECRET,	       /* USE; the secret */
	REQUEST_SIGNING_KEY,   /* USE, a region, a service; the key's id, a token, a time, a key */
	/* USE; the refresh token, the access token. The channel's next request must end it. */
	REQUEST_REFRESH_BEGIN,
	/* A lifetime, and the new access, refresh and ID tokens, which may be empty. */
	REQUEST_REFRESH_END,
	/* ROUTE, a method, a path, an address, "fetch" and an objection. The last 3 may be empty.
	 */
	REQUEST_ADMIT,
};

enum monitor_answer {
	ANSWER_DONE,
	ANSWER_FAULT, /* a cause, a remedy, errno and an HTTP status */
};

int answer_send_fault(int socket, const struct err *fault);
/* Returns 0 for ANSWER_DONE, and otherwise -1 with @err filled. */
int answer_check(struct frame *answer, struct err *err);
