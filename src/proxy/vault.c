#include "proxy/vault.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/source.h"

#define STATE_BYTES_MAX 65536
#define REMEMBERED_MAX 8

/* Leaves the offset alone: every proxy of the jail shares the descriptor. */
static struct json_object *read_state(int fd, struct err *err)
{
	auto_buf struct buf text = { 0 };
	ssize_t got = pread(fd, buf_reserve(&text, STATE_BYTES_MAX), STATE_BYTES_MAX, 0);

	if (got >= 0)
		return json_parse(text.data, (size_t)got, err);
	err_errno(err, "cannot read it");
	return NULL;
}

int vault_open(struct vault *vault, const struct policy *policy, int fd, struct err *err)
{
	size_t known = policy->credentials ? json_object_array_length(policy->credentials) : 0;
	struct json_object *offered;

	*vault = (struct vault){ .policy = policy, .lock = PTHREAD_MUTEX_INITIALIZER };
	vault->state = read_state(fd, err);
	if (!vault->state)
		return err_prefix(err, "the proxy's state");
	offered = json_get(vault->state, "offered", json_type_array);
	if (json_get_int(vault->state, "version", 0) != PROXY_STATE_VERSION || !offered ||
	    !json_get_str(vault->state, "key") || !json_get_str(vault->state, "certificate")) {
		err_set(err, "the proxy's state is of another version");
		return err_remedy(err, "sjail was upgraded while this jail ran: start it again");
	}
	vault->entries = xcalloc(json_object_array_length(offered) + 1, sizeof(*vault->entries));
	for (size_t i = json_object_array_length(offered); i-- > 0;) {
		size_t index = (size_t)json_object_get_int(json_object_array_get_idx(offered, i));
		struct vault_entry *entry = &vault->entries[vault->count++];

		pthread_mutex_init(&entry->fetching, NULL);
		if (index >= known)
			return err_set(err, "the proxy's state is of another policy");
		if (credential_parse(&entry->credential,
				     json_object_array_get_idx(policy->credentials, index),
				     err) < 0)
			return -1;
	}
	return 0;
}

static bool concerns(const struct vault_entry *entry, const struct host *host, unsigned int port)
{
	return credential_target_has_host(&entry->credential.target, host, port) ||
	       credential_target_has_host(&entry->credential.oauth.target, host, port);
}

bool vault_serves(const struct vault *vault, const struct host *host, unsigned int port)
{
	for (size_t i = 0; vault && i < vault->count; i++)
		if (concerns(&vault->entries[i], host, port))
			return true;
	return false;
}

const struct tls *vault_tls(struct vault *vault, struct err *err)
{
	const struct policy *policy = vault->policy;
	auto_free char *ca_file = NULL;
	bool ready;

	pthread_mutex_lock(&vault->lock);
	if (!vault->tls_ready &&
	    (!policy->net.ca_file || (ca_file = source_path(policy, policy->net.ca_file, err))))
		vault->tls_ready =
			tls_open(&vault->tls, json_get_str(vault->state, "key"),
				 json_get_str(vault->state, "certificate"), ca_file, err) == 0;
	ready = vault->tls_ready;
	pthread_mutex_unlock(&vault->lock);
	return ready ? &vault->tls : NULL;
}

static int unavailable(const struct vault_entry *entry, struct err *err)
{
	err->status = 502;
	return err_prefix(err, "the credential %s", entry->credential.name);
}

char *vault_secret(struct vault *vault, struct vault_entry *entry, struct err *err)
{
	const struct credential *credential = &entry->credential;
	char *secret;

	pthread_mutex_lock(&entry->fetching);
	/* A file is read for every request: times and sizes miss changes, above all on NFS. */
	if (!entry->secret || credential->source != SOURCE_COMMAND ||
	    clock_ms() >= entry->stale_at) {
		str_replace(&entry->secret, source_secret(vault->policy, credential, err));
		entry->stale_at = clock_ms() + credential->expires * 1000;
	}
	secret = xstrdup(entry->secret);
	pthread_mutex_unlock(&entry->fetching);
	if (!secret)
		unavailable(entry, err);
	return secret;
}

int vault_aws_keys(struct vault *vault, struct vault_entry *entry, struct aws_keys *keys,
		   struct err *err)
{
	int result = 0;

	pthread_mutex_lock(&entry->fetching);
	if (time(NULL) >= entry->keys.stale_at)
		result = aws_fetch(vault->policy, &entry->credential, &entry->keys, err);
	keys->id = xstrdup(entry->keys.id);
	keys->secret = xstrdup(entry->keys.secret);
	keys->token = xstrdup(entry->keys.token);
	pthread_mutex_unlock(&entry->fetching);
	return result < 0 ? unavailable(entry, err) : 0;
}

void vault_remember(struct vault *vault, struct vault_entry *entry, const char *secret)
{
	if (!secret)
		return;
	pthread_mutex_lock(&vault->lock);
	/* The least recently used goes, so that no client can push out the present one. */
	for (size_t i = entry->sent.n; i-- > 0;)
		if (streq(entry->sent.v[i], secret))
			strv_remove(&entry->sent, i);
	if (entry->sent.n == REMEMBERED_MAX)
		strv_remove(&entry->sent, 0);
	strv_push(&entry->sent, secret);
	pthread_mutex_unlock(&vault->lock);
}

void vault_recall(struct vault *vault, const struct host *host, unsigned int port,
		  struct scrubber *scrubber)
{
	pthread_mutex_lock(&vault->lock);
	for (size_t i = 0; i < vault->count; i++)
		if (concerns(&vault->entries[i], host, port))
			strv_each(secret, &vault->entries[i].sent)
				scrub_add(scrubber, *secret);
	pthread_mutex_unlock(&vault->lock);
}
