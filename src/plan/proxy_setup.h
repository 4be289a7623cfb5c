/* What a jail needs in order to use sjail-proxy. Nothing here links OpenSSL. */
#pragma once

#include "plan/plan.h"
#include "policy/proxy_kit.h"

/*
 * Adds the proxy's variables to @plan. If the policy has credentials, it also has sjail-proxy make
 * the jail's CA, and adds the certificate and the placeholders. *@state is then the descriptor to
 * give every proxy of this jail as HELPER_FD_STATE; otherwise it is -1.
 */
int proxy_prepare(struct plan *plan, const struct policy *policy, char *const *outside_env,
		  bool in_job, int *state, struct err *err);

/* Takes the credentials' files out of view. A jail without a proxy needs this much too. */
int proxy_hide_sources(struct plan *plan, const struct policy *policy, struct err *err);

/* The part of proxy_prepare() that concerns credentials and authorities. */
int proxy_plan_kit(struct plan *plan, const struct policy *policy, char *const *outside_env,
		   bool in_job, int *state, struct err *err);
