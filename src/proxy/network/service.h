/* What all connections of the network side share. Each connection has a thread of its own. */
#pragma once

#include "policy/credential.h"
#include "proxy/network/scrub.h"

/* A credential that the jail is offered. */
struct offered {
	struct credential credential;
	struct strv sent; /* the secrets that lately went out */
};

struct service {
	struct json_object *settings;
	const char *password_digest; /* of the password that clients must give, or NULL */
	int connections;	     /* how many it serves at once */
	bool ends_tls;		     /* for a credential, or for a rule with a limit */
	struct offered *offered;     /* in the monitor's order */
	size_t count;
};

/* Reads NETWORK_FD_SETTINGS from @fd. The service lasts as the process does. */
int service_open(struct service *service, int fd, struct err *err);
/* Does any credential concern that host? */
bool service_intercepts(const struct service *service, const struct host *host, unsigned int port);

/* Notes that @secret, which may be NULL, went out, so that later replies are scrubbed of it too. */
void offered_remember(struct offered *offered, const char *secret);
/* Adds the secrets that lately went to that host. */
void service_recall(const struct service *service, const struct host *host, unsigned int port,
		    struct scrubber *scrubber);

/* Starts the threads that serve what arrives at @listener. */
int server_start(const struct service *service, int listener, bool passed, struct err *err);
/* Serves one client to the end, and closes @fd. */
void client_serve(const struct service *service, int fd);
