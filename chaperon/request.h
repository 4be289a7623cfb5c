/*
 * One request from a shim. Each is served by a process of its own, forked from the chaperon.
 * Everything in it but @policy comes from the jail, and is hostile.
 */
#pragma once

#include <sys/resource.h>

#include "base/buf.h"
#include "policy/policy.h"

struct request {
	const struct policy *policy;
	int socket;
	char *client;	  /* the name that the shim was called by */
	struct strv args; /* without argv[0] */
	struct strv env;
	char *cwd;
	mode_t umask;
	struct rlimit limits[RLIM_NLIMITS];
	int stdio[3];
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
/* Writes to the shim's stdout (1) or stderr (2). */
void request_printf(struct request *request, int stream, const char *format, ...) PRINTF_LIKE(3);
