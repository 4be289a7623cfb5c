#include "proxy/monitor/vault.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/monitor/source.h"
#include "proxy/scope.h"

#define STATE_BYTES_MAX 65536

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

static int add_entries(struct vault *vault, struct json_object *indexes, bool withheld,
		       struct err *err)
{
	struct json_object *all = vault->policy->credentials;
	size_t known = all ? json_object_array_length(all) : 0;

	for (size_t i = indexes ? json_object_array_length(indexes) : 0; i-- > 0;) {
		size_t index = (size_t)json_object_get_int(json_object_array_get_idx(indexes, i));
		struct vault_entry *entry = &vault->entries[vault->count];

		if (index >= known || vault->count >= known)
			return err_set(err, "the proxy's state is of another policy");
		vault->count++;
		pthread_mutex_init(&entry->fetching, NULL);
		entry->withheld = withheld;
		entry->json = json_object_array_get_idx(all, index);
		if (credential_parse(&entry->credential, entry->json, err) < 0)
			return -1;
	}
	return 0;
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
	vault->entries = xcalloc(known + 1, sizeof(*vault->entries));
	if (add_entries(vault, offered, false, err) < 0)
		return -1;
	return add_entries(vault, json_get(vault->state, "withheld", json_type_array), true, err);
}

bool vault_serves(const struct vault *vault, const struct host *host, unsigned int port)
{
	for (size_t i = 0; vault && i < vault->count; i++)
		if (credential_concerns(&vault->entries[i].credential, host, port))
			return true;
	return false;
}

const struct authority *vault_authority(struct vault *vault, struct err *err)
{
	bool ready;

	pthread_mutex_lock(&vault->lock);
	if (!vault->authority_ready)
		vault->authority_ready =
			authority_open(&vault->authority, json_get_str(vault->state, "key"),
				       json_get_str(vault->state, "certificate"), err) == 0;
	ready = vault->authority_ready;
	pthread_mutex_unlock(&vault->lock);
	return ready ? &vault->authority : NULL;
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
