/* From a host that a client asks for to a connection: the policy, the dialling, the audit log. */
#pragma once

#include "proxy/monitor/proxy.h"

struct route {
	const char *protocol; /* "http", "connect" or "socks5" */
	struct host host;     /* with no name until the client has given one */
	unsigned int port;
	/* Set by route_open() for plain HTTP that goes to an upstream proxy as a whole URL. */
	const struct upstream *through;
	/* Set by route_open() if only some requests may go there, with the address it judged. */
	bool limited;
	char address[INET6_ADDRSTRLEN];
};

/* Connects *@server, which is -1, if policy allows it, and records the outcome either way. */
int route_open(const struct proxy *proxy, struct route *route, int *server, struct err *err);
/*
 * Does policy let @request go on the limited @route? Records a refusal, and with @record the
 * request too. @objection says why it is irregular, if it is.
 */
int route_admit(const struct proxy *proxy, struct route *route,
		const struct limited_request *request, const char *objection, bool record,
		struct err *err);
/* Adds @method and @target to the @fields of a record, without the query, which may be secret. */
void route_add_request(struct json_object *fields, const char *method, const char *target);
/* Records that the client was denied for @reason, and fills @err. Returns -1. */
int route_deny(const struct proxy *proxy, const struct route *route, const char *reason,
	       struct err *err);
/* Records @fault, which ended the connection. */
void route_record_fault(const struct proxy *proxy, const struct route *route,
			const struct err *fault);
/* Adds the route to @fields, and writes them to the audit log as @event. */
int route_record(const struct proxy *proxy, const struct route *route, const char *event,
		 struct json_object *fields, struct err *err);
