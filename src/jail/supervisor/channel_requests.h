/* What can be asked of a supervisor, and by whom. */
#pragma once

#include <time.h>

#include "base/json.h"
#include "base/wire.h"
#include "jail/backend/jail_state.h"
#include "jail/supervisor/terminal.h"

enum channel_side {
	CHANNEL_JAIL,
	CHANNEL_USER,
	CHANNEL_WORKERS, /* takes alerts from the jail's jobs, and no request */
	CHANNEL_SIDES,
};

/* What a request may know and use. */
struct channel_context {
	const struct jail *jail;
	const struct terminal *terminal; /* NULL in a job */
	pid_t supervisor;
	time_t started;
	int descriptor; /* the request's own, if it takes one */
	int client;	/* the connection */
};

/* Carries out @request, which came in on the socket of @side. Returns the result, or NULL. */
struct json_object *channel_dispatch(const struct channel_context *context, enum channel_side side,
				     struct frame *request, struct err *err);
/* Prints "sjail: @text" as a line for the person at a login jail. */
int channel_print(const struct channel_context *context, const char *text, struct err *err);
