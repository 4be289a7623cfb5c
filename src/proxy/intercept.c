#include "proxy/intercept.h"

#include <semaphore.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/limits.h"
#include "proxy/oauth.h"
#include "proxy/placeholder.h"
#include "proxy/sigv4.h"

#define LOGGED_PATH_MAX 200

/* One request on an intercepted connection. */
struct call {
	const struct proxy *proxy;
	struct route *route;
	struct http_message request;
	struct exchange exchange;
	bool holds_body; /* counts against SIGNED_BODIES_MAX */
};

static sem_t bodies;

static void allow_bodies(void)
{
	sem_init(&bodies, 0, SIGNED_BODIES_MAX);
}

static void call_free(struct call *call)
{
	http_free(&call->request);
	exchange_free(&call->exchange);
	if (call->holds_body)
		sem_post(&bodies);
}
#define auto_call __attribute__((cleanup(call_free)))

static bool goes_to(const struct call *call, const struct credential_target *target)
{
	return credential_target_has_host(target, &call->route->host, call->route->port) &&
	       credential_target_has_path(target, buf_str(&call->request.line));
}

static int record_use(struct call *call, const struct vault_entry *entry, const char *event,
		      struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();
	const char *target = buf_str(&call->request.line);
	size_t len = strcspn(target, "?");
	auto_free char *path = xstrndup(target, len < LOGGED_PATH_MAX ? len : LOGGED_PATH_MAX);

	call->exchange.carries_secret = true;
	json_add_text(fields, "credential", entry->credential.name);
	json_add_text(fields, "method", call->request.method);
	json_add_text(fields, "path", path);
	return route_record(call->proxy, call->route, event, fields, err);
}

static void keep_secret(struct call *call, struct vault_entry *entry, const char *secret)
{
	scrub_add(&call->exchange.scrubber, secret);
	vault_remember(call->proxy->vault, entry, secret);
}

/* The header that a client with the placeholder would have sent. */
static char *default_header(const struct credential *credential)
{
	auto_free char *placeholder = placeholder_for(credential, TOKEN_ACCESS, NULL);
	auto_free char *login = NULL;
	auto_buf struct buf value = { 0 };

	if (!credential->user)
		return xasprintf("%s %s", credential->scheme, placeholder);
	login = xasprintf("%s:%s", credential->user, placeholder);
	buf_add_str(&value, "Basic ");
	base64_encode(&value, login, strlen(login));
	return buf_take(&value);
}

static int inject(struct call *call, struct vault_entry *entry, struct err *err)
{
	const struct credential *credential = &entry->credential;
	auto_free char *given = xstrdup(http_get(&call->request, credential->header));
	auto_free char *secret = NULL;
	auto_free char *value = NULL;

	if (!given && credential->scheme)
		given = default_header(credential);
	if (!placeholder_is_in(credential, TOKEN_ACCESS, given))
		return 0;
	secret = vault_secret(call->proxy->vault, entry, err);
	if (!secret)
		return -1;
	value = placeholder_swap(credential, TOKEN_ACCESS, given, secret);
	http_set(&call->request, credential->header, value);
	keep_secret(call, entry, secret);
	if (!strstr(value, secret)) /* it is within Basic's base64 */
		keep_secret(call, entry, value + strlen("Basic "));
	return record_use(call, entry, "inject", err);
}

static struct vault_entry *find_signer(const struct call *call, const struct sigv4_scope *scope)
{
	struct vault *vault = call->proxy->vault;

	for (struct vault_entry *entry = vault->entries; entry < vault->entries + vault->count;
	     entry++)
		if (entry->credential.source == SOURCE_AWS &&
		    goes_to(call, &entry->credential.target) &&
		    strv_has(&entry->credential.aws.services, scope->service) &&
		    strv_has(&entry->credential.aws.regions, scope->region))
			return entry;
	return NULL;
}

static int hold_body(struct call *call, struct err *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct http_message *request = &call->request;

	pthread_once(&once, allow_bodies);
	if (request->chunked || request->length > SMALL_BODY_BYTES_MAX)
		call->holds_body = TEMP_FAILURE_RETRY(sem_wait(&bodies)) == 0;
	return http_read_body(request, call->exchange.client, SIGNED_BODY_BYTES_MAX, err);
}

/* A long reply must not keep other requests waiting, so the turn ends once the body is out. */
static void release_body(void *context)
{
	struct call *call = context;

	buf_free(&call->request.body);
	if (call->holds_body)
		sem_post(&bodies);
	call->holds_body = false;
}

static int sign(struct call *call, const struct sigv4_scope *scope, struct err *err)
{
	struct vault_entry *entry = find_signer(call, scope);
	auto_aws_keys struct aws_keys keys = { 0 };
	auto_free char *reason = NULL;

	if (!entry) {
		reason = xasprintf("no credential signs this path for the service %.64s in %.64s",
				   scope->service, scope->region);
		route_deny(call->proxy, call->route, reason, err);
		return err_remedy(err, "ask the user to add it to the credential's aws section");
	}
	if (sigv4_needs_body(&call->request) && hold_body(call, err) < 0)
		return -1;
	call->exchange.on_request_sent = release_body;
	call->exchange.context = call;
	if (vault_aws_keys(call->proxy->vault, entry, &keys, err) < 0 ||
	    sigv4_sign(&call->request, scope, &keys, time(NULL), err) < 0)
		return -1;
	keep_secret(call, entry, keys.token);
	return record_use(call, entry, "inject", err);
}

static int add_credentials(struct call *call, struct err *err)
{
	struct vault *vault = call->proxy->vault;
	auto_sigv4_scope struct sigv4_scope scope = { 0 };

	vault_recall(vault, &call->route->host, call->route->port, &call->exchange.scrubber);
	/* Its reply is the request, by definition. */
	if (streq(call->request.method, "TRACE"))
		return 0;
	for (size_t i = 0; i < vault->count; i++) {
		struct vault_entry *entry = &vault->entries[i];

		if (entry->credential.source != SOURCE_AWS &&
		    goes_to(call, &entry->credential.target) && inject(call, entry, err) < 0)
			return -1;
	}
	if (sigv4_parse(http_get(&call->request, "Authorization"), &scope))
		return sign(call, &scope, err);
	return 0;
}

/* Sets *@found if this is the refresh of a credential's login. */
static int find_refresh(struct call *call, struct vault_entry **found, struct err *err)
{
	struct vault *vault = call->proxy->vault;
	const char *reason;

	for (size_t i = 0; i < vault->count && !*found; i++) {
		const struct credential *credential = &vault->entries[i].credential;

		if (!streq(call->request.method, "POST") ||
		    !goes_to(call, &credential->oauth.target))
			continue;
		if (http_read_body(&call->request, call->exchange.client, OAUTH_BODY_BYTES_MAX,
				   err) < 0)
			return -1;
		if (oauth_is_refresh(credential, &call->request))
			*found = &vault->entries[i];
	}
	reason = *found ? oauth_objection(&call->request) : NULL;
	return reason ? route_deny(call->proxy, call->route, reason, err) : 0;
}

/* A shared server goes by Host, so another name there would take the secret elsewhere. */
static int read_request(struct call *call, struct err *err)
{
	struct http_message *request = &call->request;
	unsigned int port = call->route->port;
	const char *authority;
	struct host host;

	http_start_request(request);
	if (http_read_head(request, call->exchange.client, clock_ms() + HANDSHAKE_MS, err) < 0)
		return -1;
	authority = http_get(request, "Host");
	if (!authority || host_parse_port(&host, &port, authority, err) < 0 ||
	    !streq(host.name, call->route->host.name) || port != call->route->port ||
	    buf_str(&request->line)[0] != '/')
		return route_deny(call->proxy, call->route,
				  "a request in its tunnel names another host", err);
	/* The parser skips its body, so a server could take the next request for that. */
	if (streq(request->method, "CONNECT"))
		return route_deny(call->proxy, call->route, "its tunnel cannot carry another", err);
	http_strip_hop(request);
	return 0;
}

static int reach_server(struct call *call, const struct tls *tls, struct err *err)
{
	struct stream *server = call->exchange.server;

	if (!stream_is_idle(server)) {
		stream_close(server);
		if (route_open(call->proxy, call->route, server, err) < 0)
			return -1;
	}
	call->exchange.reused = server->tls != NULL;
	if (server->tls || tls_connect(tls, server, &call->route->host, err) == 0)
		return 0;
	route_record_fault(call->proxy, call->route, err);
	return -1;
}

static int serve_call(struct call *call, const struct tls *tls, struct err *err)
{
	struct vault_entry *refresh = NULL;

	if (read_request(call, err) < 0 || find_refresh(call, &refresh, err) < 0)
		return -1;
	http_set(&call->request, "Accept-Encoding", "identity");
	if (add_credentials(call, err) < 0 || reach_server(call, tls, err) < 0)
		return -1;
	if (!refresh)
		return exchange_run(&call->exchange, err);
	if (record_use(call, refresh, "refresh", err) < 0)
		return -1;
	return oauth_refresh(call->proxy->vault, refresh, &call->exchange, err);
}

void intercept(const struct proxy *proxy, struct route *route, struct stream *client,
	       struct stream *server)
{
	struct err err = { 0 };
	const struct tls *tls = vault_tls(proxy->vault, &err);
	auto_buf struct buf refusal = { 0 };
	bool more = true;

	if (!tls || tls_accept(tls, client, &route->host, &err) < 0) {
		route_record_fault(proxy, route, &err);
		return;
	}
	while (more &&
	       (client->in.len > 0 || stream_await(client, clock_ms() + KEEP_ALIVE_MS) == 0)) {
		auto_call struct call call = { .proxy = proxy, .route = route };

		call.exchange = (struct exchange){ client, server, .request = &call.request };
		if (serve_call(&call, tls, &err) < 0 && !call.exchange.silent)
			http_write_error(&refusal, &err);
		more = call.exchange.reusable;
	}
	if (stream_send(client, refusal.data, refusal.len) == 0)
		stream_linger(client);
}
