/*
 * What a client of sjail-proxy is given, be it a jail or a container: variables, placeholders, and
 * trust in the proxy's authority. The secrets and the authority's key stay in sjail-proxy, because
 * a jail starts as a copy of the process that calls these.
 */
#pragma once

#include "base/layout.h"
#include "policy/policy.h"

#define INSIDE_EXTRA_CA INSIDE_DIR "/ca.pem"
#define INSIDE_BUNDLE INSIDE_DIR "/ca-bundle.pem"

/* A login file, with placeholders. */
struct proxy_login {
	char *path; /* within the client's home */
	char *text;
};

struct proxy_kit {
	int state; /* for every proxy of this client, as HELPER_FD_STATE; or -1 */
	char *extra_authorities, *bundle; /* for the two files above; NULL if they are not needed */
	char *system_bundle;		  /* the path of the host's own, or NULL */
	struct proxy_login *logins;
	size_t login_count;
	struct strv secret_files; /* that AWS keys are read from */
};

/* Has a rule or a grant a limit, or must a later grant have one? Then TLS needs an authority. */
bool proxy_checks_requests(const struct policy *policy);

void proxy_kit_free(struct proxy_kit *kit);
#define auto_proxy_kit __attribute__((cleanup(proxy_kit_free)))

/* Fills @kit, whose state is -1, and puts placeholders in place of the secrets in the client's
 * @env. */
int proxy_kit_make(struct proxy_kit *kit, const struct policy *policy, struct strv *env,
		   char *const *outside_env, bool in_job, struct err *err);
int proxy_login_write(const struct proxy_login *login, const char *home, struct err *err);
/* Points a client's @env at the proxy. */
void proxy_set_variables(struct strv *env, const char *url);
/* Builds the monitor's whole environment: only what it needs of @outside_env. */
void proxy_env(struct strv *env, const struct policy *policy, char *const *outside_env);
