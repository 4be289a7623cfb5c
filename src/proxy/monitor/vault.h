/* The credentials that one jail is offered, with their secrets as last read. */
#pragma once

#include <pthread.h>

#include "proxy/monitor/authority.h"
#include "proxy/monitor/aws.h"

#define PROXY_STATE_VERSION 1

struct vault_entry {
	struct json_object *json; /* in the policy */
	struct credential credential;
	bool withheld; /* from this job: it is known only so that its use can be refused */
	pthread_mutex_t fetching; /* so that a command runs once for many requests */
	char *secret;
	long long stale_at;
	struct aws_keys keys;
};

struct vault {
	const struct policy *policy;
	struct vault_entry *entries; /* the strongest layer's first */
	size_t count;
	pthread_mutex_t lock;
	struct json_object *state;
	bool authority_ready;
	struct authority authority;
};

/* Takes the state that `sjail-proxy --prepare` wrote to @fd. The vault lasts as the process does.
 */
int vault_open(struct vault *vault, const struct policy *policy, int fd, struct err *err);
/* Does any credential concern that host? @vault may be NULL. */
bool vault_serves(const struct vault *vault, const struct host *host, unsigned int port);
/* Opens it on first use. */
const struct authority *vault_authority(struct vault *vault, struct err *err);

/* A copy of the present secret, or of the keys. */
char *vault_secret(struct vault *vault, struct vault_entry *entry, struct err *err);
int vault_aws_keys(struct vault *vault, struct vault_entry *entry, struct aws_keys *keys,
		   struct err *err);
