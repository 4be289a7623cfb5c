/*
 * Git repositories that the user let a project push to. Each is one file in the project's state,
 * which no jail sees, with its token. In a policy it becomes a host rule, credentials for git's
 * paths in that one repository, and a rewrite of its ssh address.
 */
#pragma once

#include "policy/policy.h"

#define PUSH_GRANT_VERSION 1

struct git_remote {
	char *host;
	unsigned int port; /* for HTTPS */
	char *path;	   /* starts with a slash, and lacks ".git" */
	char *url;	   /* https://HOST[:PORT]PATH.git */
	char *user;	   /* that an https URL names, or NULL */
	char *ssh;	   /* the text, if it was an ssh address; else NULL */
};

void git_remote_free(struct git_remote *remote);
#define auto_git_remote __attribute__((cleanup(git_remote_free)))

/* Fills the zeroed @remote from hostile @text. No field needs quoting anywhere afterwards. */
int git_remote_parse(struct git_remote *remote, const char *text, struct err *err);

/* Adds the grant to a policy whose `enforce` section and seal are still to come. */
int push_grant_apply(struct policy *policy, const struct git_remote *remote, const char *user,
		     struct err *err);
/* The same for all that are stored. */
int push_grants_load(struct policy *policy, struct err *err);
/* Stores the grant, in place of any other for that repository. */
int push_grant_store(const struct policy *policy, const struct git_remote *remote, const char *user,
		     const char *token, struct err *err);
/* Deletes it, and so its token, which the proxy reads for each request. */
int push_grant_remove(const struct policy *policy, const struct git_remote *remote,
		      struct err *err);
