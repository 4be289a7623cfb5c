/* Where a credential applies. The network side asks by these rules, and the monitor checks by them.
 */
#pragma once

#include "policy/credential.h"

static inline bool credential_concerns(const struct credential *credential, const struct host *host,
				       unsigned int port)
{
	return credential_target_has_host(&credential->target, host, port) ||
	       credential_target_has_host(&credential->oauth.target, host, port);
}

static inline bool credential_signs(const struct credential *credential, const char *region,
				    const char *service)
{
	return credential->source == SOURCE_AWS && strv_has(&credential->aws.regions, region) &&
	       strv_has(&credential->aws.services, service);
}
