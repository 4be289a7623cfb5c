#include "proxy/network/intercept.h"

#include <pthread.h>
#include <semaphore.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/limits.h"
#include "proxy/network/oauth.h"
#include "proxy/network/screen.h"
#include "proxy/network/sigv4.h"
#include "proxy/placeholder.h"
#include "proxy/scope.h"

/* One request on an intercepted connection. */
struct call {
	const struct service *service;
	struct remote *remote;
	struct http_message request;
	struct exchange exchange;
	bool holds_body; /* counts against SIGNED_BODIES_MAX */
	bool screened;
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
	return credential_target_has_host(target, &call->remote->host, call->remote->port) &&
	       credential_target_has_path(target, buf_str(&call->request.line));
}

static int screen(struct call *call, struct err *err)
{
	if (call->screened || !call->remote->limited)
		return 0;
	call->screened = true;
	return screen_request(call->remote, &call->request, call->exchange.client, err);
}

static int reconnect(struct call *call, struct err *err)
{
	struct stream *server = call->exchange.server;

	if (stream_is_idle(server))
		return 0;
	stream_close(server);
	if (ask_connect(call->remote, server, NULL, NULL, err) < 0)
		return -1;
	/* A grant may have been revoked since the last connection. */
	return screen(call, err);
}

static struct use use_of(const struct call *call, const struct offered *entry)
{
	return (struct use){ call->remote, call->exchange.server->fd,
			     (size_t)(entry - call->service->offered), &call->request };
}

/* The monitor gives a secret only for a connection that is open. */
static int start_use(struct call *call, const struct offered *entry, struct use *use,
		     struct err *err)
{
	if (reconnect(call, err) < 0)
		return -1;
	call->exchange.carries_secret = true;
	*use = use_of(call, entry);
	return 0;
}

static void keep_secret(struct call *call, struct offered *entry, const char *secret)
{
	scrub_add(&call->exchange.scrubber, secret);
	offered_remember(entry, secret);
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

static int inject(struct call *call, struct offered *entry, struct err *err)
{
	const struct credential *credential = &entry->credential;
	auto_free char *given = xstrdup(http_get(&call->request, credential->header));
	auto_free char *secret = NULL;
	auto_free char *value = NULL;
	struct use use;

	if (!given && credential->scheme)
		given = default_header(credential);
	if (!placeholder_is_in(credential, TOKEN_ACCESS, given))
		return 0;
	secret = start_use(call, entry, &use, err) < 0 ? NULL : ask_secret(&use, err);
	if (!secret)
		return -1;
	value = placeholder_swap(credential, TOKEN_ACCESS, given, secret);
	http_set(&call->request, credential->header, value);
	keep_secret(call, entry, secret);
	if (!strstr(value, secret)) /* it is within Basic's base64 */
		keep_secret(call, entry, value + strlen("Basic "));
	return 0;
}

static struct offered *find_signer(const struct call *call, const struct sigv4_scope *scope)
{
	for (size_t i = 0; i < call->service->count; i++) {
		struct offered *entry = &call->service->offered[i];

		if (credential_signs(&entry->credential, scope->region, scope->service) &&
		    goes_to(call, &entry->credential.target))
			return entry;
	}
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
	struct offered *entry = find_signer(call, scope);
	auto_sigv4_key struct sigv4_key key = { 0 };
	auto_free char *reason = NULL;
	struct use use;

	if (!entry) {
		reason = xasprintf("no credential signs this path for the service %.64s in %.64s",
				   scope->service, scope->region);
		ask_record_denial(call->remote, reason, err);
		return err_remedy(err, "ask the user to add it to the credential's aws section");
	}
	if (sigv4_needs_body(&call->request) && hold_body(call, err) < 0)
		return -1;
	call->exchange.on_request_sent = release_body;
	call->exchange.context = call;
	if (start_use(call, entry, &use, err) < 0 || ask_signing_key(&use, scope, &key, err) < 0 ||
	    sigv4_sign(&call->request, scope, &key, err) < 0)
		return -1;
	keep_secret(call, entry, key.token);
	return 0;
}

static int add_credentials(struct call *call, struct err *err)
{
	const struct service *service = call->service;
	auto_sigv4_scope struct sigv4_scope scope = { 0 };

	service_recall(service, &call->remote->host, call->remote->port, &call->exchange.scrubber);
	/* Its reply is the request, by definition. */
	if (streq(call->request.method, "TRACE"))
		return 0;
	for (size_t i = 0; i < service->count; i++) {
		struct offered *entry = &service->offered[i];

		if (entry->credential.source != SOURCE_AWS &&
		    goes_to(call, &entry->credential.target) && inject(call, entry, err) < 0)
			return -1;
	}
	if (sigv4_parse(http_get(&call->request, "Authorization"), &scope))
		return sign(call, &scope, err);
	return 0;
}

/* Sets *@found if this is the refresh of a credential's login. */
static int find_refresh(struct call *call, struct offered **found, struct err *err)
{
	const struct service *service = call->service;
	const char *reason;

	for (size_t i = 0; i < service->count && !*found; i++) {
		const struct credential *credential = &service->offered[i].credential;

		if (!streq(call->request.method, "POST") ||
		    !goes_to(call, &credential->oauth.target))
			continue;
		if (http_read_body(&call->request, call->exchange.client, OAUTH_BODY_BYTES_MAX,
				   err) < 0)
			return -1;
		if (oauth_is_refresh(credential, &call->request))
			*found = &service->offered[i];
	}
	reason = *found ? oauth_objection(&call->request) : NULL;
	return reason ? ask_record_denial(call->remote, reason, err) : 0;
}

/* A shared server goes by Host, so another name there would take the secret elsewhere. */
static int read_request(struct call *call, struct err *err)
{
	struct http_message *request = &call->request;
	unsigned int port = call->remote->port;
	const char *authority;
	struct host host;

	http_start_request(request);
	if (http_read_head(request, call->exchange.client, clock_ms() + HANDSHAKE_MS, err) < 0)
		return call->exchange.client->tls ?
			       -1 :
			       ask_record_denial(call->remote,
						 "its rule has a limit, so it takes only HTTP",
						 err);
	authority = http_get(request, "Host");
	if (!authority || host_parse_port(&host, &port, authority, err) < 0 ||
	    !streq(host.name, call->remote->host.name) || port != call->remote->port ||
	    buf_str(&request->line)[0] != '/')
		return ask_record_denial(call->remote, "a request in its tunnel names another host",
					 err);
	/* The parser skips its body, so a server could take the next request for that. */
	if (streq(request->method, "CONNECT"))
		return ask_record_denial(call->remote, "its tunnel cannot carry another", err);
	http_strip_hop(request);
	return 0;
}

static int reach_server(struct call *call, const struct tls *tls, struct err *err)
{
	struct stream *server = call->exchange.server;

	if (reconnect(call, err) < 0)
		return -1;
	call->exchange.reused = server->tls != NULL;
	if (server->tls || tls_connect(tls, server, &call->remote->host, err) == 0)
		return 0;
	ask_record_fault(call->remote, err);
	return -1;
}

static int serve_call(struct call *call, const struct tls *tls, struct err *err)
{
	struct offered *refresh = NULL;
	struct use use;

	if (read_request(call, err) < 0 || screen(call, err) < 0)
		return -1;
	if (!tls)
		return reconnect(call, err) < 0 ? -1 : exchange_run(&call->exchange, err);
	if (!service_intercepts(call->service, &call->remote->host, call->remote->port))
		return reach_server(call, tls, err) < 0 ? -1 : exchange_run(&call->exchange, err);
	if (find_refresh(call, &refresh, err) < 0)
		return -1;
	http_set(&call->request, "Accept-Encoding", "identity");
	if (add_credentials(call, err) < 0 || reach_server(call, tls, err) < 0)
		return -1;
	if (!refresh)
		return exchange_run(&call->exchange, err);
	use = use_of(call, refresh);
	return oauth_refresh(refresh, &use, &call->exchange, err);
}

/* On first use, since loading the system's authorities is slow. */
static const struct tls *shared_tls(const struct remote *remote, int server, struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct tls tls;
	static bool known;
	bool ready;

	pthread_mutex_lock(&lock);
	known = known || ask_tls_setup(remote, server, &tls, err) == 0;
	ready = known;
	pthread_mutex_unlock(&lock);
	return ready ? &tls : NULL;
}

/* With no @tls, there is no @service either. */
static void serve_calls(const struct service *service, const struct tls *tls, struct remote *remote,
			struct stream *client, struct stream *server)
{
	auto_buf struct buf refusal = { 0 };
	struct err err = { 0 };
	bool more = true;

	while (more &&
	       (client->in.len > 0 || stream_await(client, clock_ms() + KEEP_ALIVE_MS) == 0)) {
		auto_call struct call call = { .service = service, .remote = remote };

		call.exchange = (struct exchange){ client, server, .request = &call.request };
		if (serve_call(&call, tls, &err) < 0 && !call.exchange.silent)
			http_write_error(&refusal, &err);
		more = call.exchange.reusable;
	}
	if (stream_send(client, refusal.data, refusal.len) == 0)
		stream_linger(client);
}

void intercept(const struct service *service, struct remote *remote, struct stream *client,
	       struct stream *server)
{
	struct err err = { 0 };
	const struct tls *tls = shared_tls(remote, server->fd, &err);
	auto_buf struct buf certificate = { 0 };

	if (!tls || ask_certificate(remote, server->fd, &certificate, &err) < 0 ||
	    tls_accept(tls, client, &certificate, &err) < 0)
		ask_record_fault(remote, &err);
	else
		serve_calls(service, tls, remote, client, server);
}

void intercept_plain(struct remote *remote, struct stream *client, struct stream *server)
{
	serve_calls(NULL, NULL, remote, client, server);
}
