/* The user's real OAuth login: lending its refresh token, and saving what that was traded for. */
#pragma once

#include "policy/credential.h"
#include "proxy/placeholder.h"

/* A refresh under way, which holds the lock. Zeroed is none. It stays with one thread. */
struct login_refresh {
	const struct credential *credential;
	int lock;
	char *path;
	struct json_object *file; /* as it was at the start */
};

/* Returns the refresh token, which the caller frees. On failure, no refresh is under way. */
char *login_begin(struct login_refresh *refresh, const struct policy *policy,
		  const struct credential *credential, struct err *err);
/* @tokens are by enum token_kind. An empty one leaves its field as it is. */
int login_save(struct login_refresh *refresh, const struct policy *policy, char *const *tokens,
	       int64_t lifetime, struct err *err);
void login_end(struct login_refresh *refresh);
/* Waits for a refresh under way, whose new tokens would be lost, and lets no other start. */
void login_stop(void);
