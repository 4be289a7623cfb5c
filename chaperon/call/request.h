/*
 * One request from a shim. Each is served by a process of its own, forked from the chaperon.
 * Everything in it but @policy comes from the jail, and is hostile.
 */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"
#include "policy/policy.h"

struct request {
	const struct policy *policy;
	int socket;
	char *client;	  /* the name that the shim was called by */
	struct strv args; /* without argv[0] */
	struct strv env;
	char *cwd;
	mode_t umask;
	rlim_t limits[RLIM_NLIMITS]; /* the soft ones */
	uint32_t ignored;	     /* bit N: the shim inherited signal N as ignored */
	int stdio[3];
	pid_t running; /* the real client, which gets the shim's signals; or 0 */
	bool wrapped;  /* that is a site's wrapper, so its whole process group gets them */
	bool audited;
	/* Handlers add to the request's audit record here: job ids, for example. */
	struct json_object *audit;
};

/*
 * Serves a request. Returns the wait status that the shim is to end with, or -1 with @err filled,
 * which the user sees as "CLIENT: sjail: cause" (or verbatim), with exit status 1 (or err->status).
 */
typedef int request_handler(struct request *request, struct err *err);

/* A wait status that means exit(@code). */
#define EXITED(code) ((code) << 8)

/* Has the shim read the file at @path, or its stdin if @path is NULL. Sets err->errnum. */
int request_read_file(struct request *request, const char *path, struct buf *out, size_t limit,
		      struct err *err);
/* Has the shim open @path inside the jail, and returns the descriptor. Sets err->errnum. */
int request_open(struct request *request, const char *path, int flags, struct err *err);
/* Has the shim make the directory @path and its parents, if it can. */
void request_make_dirs(struct request *request, const char *path);
/* Writes to the shim's stdout (1) or stderr (2). */
void request_printf(struct request *request, int stream, const char *format, ...) PRINTF_LIKE(3);
/* Has the shim check @path as access(2) does. Returns 0 or an errno: EISDIR for a directory. */
int request_access(struct request *request, const char *path, int mode);
/* The canonical form, inside, of as much of @path as exists. NULL if that is read-only. */
char *request_resolve(struct request *request, const char *path);
/* Has the shim start a command; SHIM_RAN follows. It gets the terminal if @leads. */
int request_start_command(struct request *request, const char *path, char *const *argv,
			  char *const *env, const char *cwd, bool leads, struct err *err);
/* Waits for that command, and returns its wait status, or -1. */
int request_wait_command(struct request *request, struct err *err);
/* Waits for @ms, and returns 0; or the wait status to end with, after a signal or the shim's end.
 */
int request_sleep(struct request *request, int ms);

/* Fills a zeroed request, except for its policy and socket, from the shim's first frame. */
int request_parse(struct request *request, struct frame *frame, struct err *err);
void request_free(struct request *request);
/*
 * Takes the shim's next frame, and relays it if it is a signal. Returns its type, or -1 if the shim
 * is gone.
 */
int request_hear(struct request *request, struct frame *frame, struct err *err);
