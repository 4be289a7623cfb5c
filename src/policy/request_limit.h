/*
 * The words after the host in a rule of network.allow, which limit what that host may be sent:
 *
 *   download   GET HEAD   download /lab /tools   POST /v1/messages   /v1
 *
 * A request needs one of the methods and one of the path prefixes. With none of a kind, any will
 * do.
 */
#pragma once

#include "base/err.h"

/* A grant is a file's name. */
#define LIMITED_RULE_LENGTH_MAX 255

struct limited_request {
	const char *method;
	const char *target; /* the path and the query, as the client spelled them */
	bool fetches;	    /* its headers and body suit its request_fetch_type() */
	bool irregular;	    /* a server may act on more than this method and path */
};

int request_limit_check(const char *text, struct err *err);
/* These two are false if a limit is malformed. */
bool request_limit_permits(const char *text, const struct limited_request *request);
bool request_limit_covers(const char *outer, const char *inner);

/*
 * The path of @target, decoded but for %2F, which is a separator only to some servers. NULL if
 * servers could disagree on where it leads. The caller frees it.
 */
char *request_path(const char *target);
#define FETCH_TYPE_LFS "application/vnd.git-lfs+json"
/* If a POST to @target is how git, npm or git-lfs asks for data, its Content-Type; else NULL. */
const char *request_fetch_type(const char *target);
/* The narrowest useful limit that permits @request, or NULL if none does. The caller frees it. */
char *request_limit_for(const struct limited_request *request);
