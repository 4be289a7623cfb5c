/* Running one of Slurm's real clients for a request. */
#pragma once

#include "chaperon/call/request.h"

/* What only sbatch, srun and salloc need. Descriptors are -1 when unused. */
struct client_extras {
	bool as_shim;	  /* with the shim's umask and limits, which Slurm passes on to the job */
	bool forbid_exec; /* the client cannot start another program */
	int input;	  /* in place of the shim's stdin */
	int fd3;	  /* becomes the client's descriptor 3 */
	const char *preload; /* a library for the client, or NULL */
	/* While the client runs, @ready is called when @fd can be read. If it fails, so does all.
	 */
	struct client_watch {
		int fd;
		int (*ready)(struct client_watch *watch, struct err *err);
		void *context;
	} watches[2];
	/* Called when the command from request_start_command() has ended. */
	void (*command_ended)(int wait_status, void *context);
	void *context;
};

#define CLIENT_EXTRAS_NONE       \
	((struct client_extras){ \
		.input = -1, .fd3 = -1, .watches = { { .fd = -1 }, { .fd = -1 } } })

struct client_call {
	const char *name; /* as clients_path() takes it */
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
	struct client_extras *extras; /* may be NULL */
};

void client_call_free(struct client_call *call);
/* The whole environment that the client will get. */
void client_env(struct strv *env, const struct request *request, const struct client_call *call);

/*
 * Runs the client in a session of its own, with the shim's stdio, and relays the shim's signals.
 * Ends it if the shim dies. Returns its wait status, or -1.
 */
int client_run(struct request *request, const struct client_call *call, struct err *err);
/*
 * Runs the client for the chaperon's own use, with stdout in @out. Its stderr is the shim's. A
 * site's wrapper is passed by where it can be, and else what it prints is left out.
 */
int client_capture(struct request *request, const struct client_call *call, struct buf *out,
		   struct err *err);
