/* The credentials that one jail is offered, with their secrets as last read. */
#pragma once

#include <pthread.h>

#include "proxy/aws.h"
#include "proxy/scrub.h"
#include "proxy/tls.h"

#define PROXY_STATE_VERSION 1

struct vault_entry {
	struct credential credential;
	pthread_mutex_t fetching; /* so that a command runs once for many requests */
	char *secret;
	long long stale_at;
	struct aws_keys keys;
	struct strv sent; /* the latest secrets, under the vault's lock */
};

struct vault {
	const struct policy *policy;
	struct vault_entry *entries; /* the strongest layer's first */
	size_t count;
	pthread_mutex_t lock;
	struct json_object *state;
	bool tls_ready;
	struct tls tls;
};

/* Takes the state that `sjail-proxy --prepare` wrote to @fd. The vault lasts as the process does.
 */
int vault_open(struct vault *vault, const struct policy *policy, int fd, struct err *err);
/* Does any credential concern that host? @vault may be NULL. */
bool vault_serves(const struct vault *vault, const struct host *host, unsigned int port);
/* Sets TLS up on first use, since loading the system's authorities is slow. */
const struct tls *vault_tls(struct vault *vault, struct err *err);

/* A copy of the present secret, or of the keys. */
char *vault_secret(struct vault *vault, struct vault_entry *entry, struct err *err);
int vault_aws_keys(struct vault *vault, struct vault_entry *entry, struct aws_keys *keys,
		   struct err *err);

/* Notes that @secret, which may be NULL, went out, so that later replies are scrubbed of it too. */
void vault_remember(struct vault *vault, struct vault_entry *entry, const char *secret);
/* Adds the secrets that lately went to that host. */
void vault_recall(struct vault *vault, const struct host *host, unsigned int port,
		  struct scrubber *scrubber);
