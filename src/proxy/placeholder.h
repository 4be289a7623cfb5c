/*
 * What the jail holds in place of a secret. It is no secret itself, and is the same in every jail,
 * because a project's jails and jobs share their home and hand on their environment.
 */
#pragma once

#include "base/buf.h"
#include "policy/credential.h"

#define PLACEHOLDER_AWS_KEY_ID "SJAILPLACEHOLDERKEY0"
#define PLACEHOLDER_AWS_SECRET "sjail-placeholder"

enum token_kind {
	TOKEN_ACCESS,
	TOKEN_REFRESH,
	TOKEN_ID,
};

/*
 * The placeholder for the token @real, which may be NULL. For a JSON Web Token it keeps the claims,
 * which agents read, and replaces the signature. The caller frees it.
 */
char *placeholder_for(const struct credential *credential, enum token_kind kind, const char *real);
/* Does the header value @text hold the placeholder, as it is or within Basic authentication? */
bool placeholder_is_in(const struct credential *credential, enum token_kind kind, const char *text);
/* @text with @secret where the placeholder was, or NULL if it has none. The caller frees it. */
char *placeholder_swap(const struct credential *credential, enum token_kind kind, const char *text,
		       const char *secret);
