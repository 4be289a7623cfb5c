/* Running one of Slurm's real clients for a request. */
#pragma once

#include "chaperon/request.h"

struct client_call {
	const char *name; /* in policy->slurm.bindir */
	struct strv args; /* without argv[0]; built from checked values only */
	struct strv env;  /* laid over the chaperon's own; checked values only */
	const char *cwd;  /* a directory that the jail cannot write; NULL is "/" */
	bool pass_stdin;  /* otherwise /dev/null */
	/*
	 * If set, the stream goes through this function and not straight to the shim's. It is
	 * called with all that has arrived and is not yet consumed, and once more at the end, with
	 * @last set. It takes what it can from @in with buf_consume(), and appends to @out.
	 */
	void (*filter_out)(struct buf *in, struct buf *out, bool last, void *context);
	void (*filter_err)(struct buf *in, struct buf *out, bool last, void *context);
	void *context;
};

void client_call_free(struct client_call *call);

/*
 * Runs the client in a session of its own, with the shim's stdio, and relays the shim's signals.
 * Ends it if the shim dies. Returns its wait status, or -1.
 */
int client_run(struct request *request, const struct client_call *call, struct err *err);
/* Runs the client for the chaperon's own use, with stdout in @out. Its stderr is the shim's. */
int client_capture(struct request *request, const struct client_call *call, struct buf *out,
		   struct err *err);
