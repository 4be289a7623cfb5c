#include "proxy/network/service.h"

#include <pthread.h>

#include "base/mem.h"
#include "base/text.h"
#include "proxy/protocol.h"
#include "proxy/scope.h"

#define SETTINGS_BYTES_MAX (16U << 20)
#define REMEMBERED_MAX 8

static pthread_mutex_t remembering = PTHREAD_MUTEX_INITIALIZER;

int service_open(struct service *service, int fd, struct err *err)
{
	auto_buf struct buf text = { 0 };
	struct json_object *list;

	if (buf_read_all(&text, fd, SETTINGS_BYTES_MAX) < 0)
		return err_errno(err, "cannot read its settings");
	service->settings = json_parse(text.data, text.len, err);
	list = json_get(service->settings, "credentials", json_type_array);
	if (!list || json_get_int(service->settings, "version", 0) != PROXY_PROTOCOL_VERSION) {
		err_set(err, "its monitor is of another version");
		return err_remedy(err, "sjail was upgraded while this jail ran: start it again");
	}
	service->password_digest = json_get_str(service->settings, "password_digest");
	service->connections = (int)json_get_int(service->settings, "connections", 0);
	service->ends_tls =
		json_object_get_boolean(json_get(service->settings, "ends_tls", json_type_boolean));
	service->count = json_object_array_length(list);
	service->offered = xcalloc(service->count + 1, sizeof(*service->offered));
	for (size_t i = 0; i < service->count; i++)
		if (credential_parse(&service->offered[i].credential,
				     json_object_array_get_idx(list, i), err) < 0)
			return -1;
	return 0;
}

bool service_intercepts(const struct service *service, const struct host *host, unsigned int port)
{
	for (size_t i = 0; i < service->count; i++)
		if (credential_concerns(&service->offered[i].credential, host, port))
			return true;
	return false;
}

void offered_remember(struct offered *offered, const char *secret)
{
	if (!secret || !secret[0])
		return;
	pthread_mutex_lock(&remembering);
	/* The least recently used goes, so that no client can push out the present one. */
	for (size_t i = offered->sent.n; i-- > 0;)
		if (streq(offered->sent.v[i], secret))
			strv_remove(&offered->sent, i);
	if (offered->sent.n == REMEMBERED_MAX)
		strv_remove(&offered->sent, 0);
	strv_push(&offered->sent, secret);
	pthread_mutex_unlock(&remembering);
}

void service_recall(const struct service *service, const struct host *host, unsigned int port,
		    struct scrubber *scrubber)
{
	pthread_mutex_lock(&remembering);
	for (size_t i = 0; i < service->count; i++)
		if (credential_concerns(&service->offered[i].credential, host, port))
			strv_each(secret, &service->offered[i].sent)
				scrub_add(scrubber, *secret);
	pthread_mutex_unlock(&remembering);
}
