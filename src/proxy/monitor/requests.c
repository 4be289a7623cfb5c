/*
 * All that the network side can ask. This runs in the monitor, with the user's rights, and takes
 * the network side to be the jail's: it trusts no field, and a request with no row is refused.
 *
 * It guarantees that a connection leads where policy allows and is recorded, and that a secret is
 * given, and recorded, only for an open connection that the monitor made to that secret's host.
 * It judges the requests to a limited host as they are reported; it cannot see what is sent.
 */
#include "proxy/monitor/requests.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/field.h"
#include "proxy/limits.h"
#include "proxy/monitor/login.h"
#include "proxy/monitor/receipt.h"
#include "proxy/monitor/trust.h"
#include "proxy/monitor/vault.h"
#include "proxy/protocol.h"
#include "proxy/scope.h"

#define METHOD_LENGTH_MAX 32
#define OBJECTION_LENGTH_MAX 100
/* The user's other jails wait for the lock, so a refresh has this long: to send, and to receive. */
#define REFRESH_MS (2 * BUFFERED_BODY_MS + REFRESH_REPLY_MS)

/* What a request starts with; see protocol.h. Each of the first three adds to the one before. */
enum subject {
	ABOUT_ROUTE,
	ABOUT_CONNECTION,
	ABOUT_USE,
	ABOUT_REFRESH, /* nothing but a lifetime: the channel has one under way */
};

/* A handler returns 0, or -1 with a fault for the client, or this. */
#define FORBIDDEN (-2)

struct request {
	const struct proxy *proxy;
	struct login_refresh *refresh;
	struct frame frame;
	struct route route;
	struct vault_entry *entry;
	char *method, *path; /* of a use */
	struct strv words;   /* the strings that follow the subject */
	int64_t lifetime;
	struct buf answer;
	int connection; /* to go with the answer, or -1 */
};

static void request_free(struct request *request)
{
	frame_free(&request->frame);
	free(request->method);
	free(request->path);
	strv_free(&request->words);
	buf_free(&request->answer);
	fd_release(&request->connection);
}
#define auto_request __attribute__((cleanup(request_free)))

static int begin_upstream(struct request *request, struct err *err)
{
	struct route *route = &request->route;
	/* A server may act on the first line alone, so that is judged now, and the rest later. */
	const struct limited_request line = { request->words.v[0], request->words.v[1],
					      .fetches = true };
	const char *login = route->through->authorization;
	auto_free char *authority = host_format(&route->host, route->port);

	if (route->limited && route_admit(request->proxy, route, &line, NULL, false, err) < 0)
		return -1;
	if (route->port == 80)
		*strrchr(authority, ':') = '\0';
	wire_put_str(&request->answer, login ? login + strlen("Basic ") : "");
	return upstream_begin_request(route->through, request->connection, authority,
				      request->words.v[0], request->words.v[1], err);
}

static int connect_host(struct request *request, struct err *err)
{
	struct route *route = &request->route;
	struct digest receipt = { 0 };

	if (!route->protocol || !route->host.name[0] || route->port == 0)
		return FORBIDDEN;
	if (route_open(request->proxy, route, &request->connection, err) < 0)
		return -1;
	/* Plain HTTP carries no credential. */
	if (!streq(route->protocol, "http") &&
	    (route->limited || vault_serves(request->proxy->vault, &route->host, route->port)) &&
	    receipt_make(route, request->connection, &receipt, err) < 0)
		return -1;
	wire_put_bytes(&request->answer, &receipt, sizeof(receipt));
	wire_put_int(&request->answer, route->limited);
	wire_put_str(&request->answer, route->address);
	wire_put_int(&request->answer, route->through != NULL);
	return route->through ? begin_upstream(request, err) : 0;
}

static int admit(struct request *request, struct err *err)
{
	char *const *words = request->words.v;
	const struct limited_request asked = { words[0], words[1], streq(words[3], "fetch"),
					       words[4][0] != '\0' };
	struct route *route = &request->route;

	if (!route->protocol || !route->host.name[0] || route->port == 0 ||
	    strlen(asked.method) > METHOD_LENGTH_MAX || strlen(asked.target) > HEAD_BYTES_MAX ||
	    strlen(words[4]) > OBJECTION_LENGTH_MAX)
		return FORBIDDEN;
	snprintf(route->address, sizeof(route->address), "%s", words[2]);
	return route_admit(request->proxy, route, &asked, asked.irregular ? words[4] : NULL, true,
			   err);
}

/* By its own word the network side can add only refusals, and none that invites a grant. */
static int record_denial(struct request *request, struct err *err)
{
	auto_free char *reason = xstrndup(request->words.v[0], sizeof(err->cause));

	if (!request->route.host.name[0])
		return FORBIDDEN;
	return route_deny(request->proxy, &request->route, reason, err);
}

static int record_fault(struct request *request, struct err *err)
{
	err_set(err, "%s", request->words.v[0]);
	route_record_fault(request->proxy, &request->route, err);
	return 0;
}

static int give_tls_setup(struct request *request, struct err *err)
{
	const struct authority *authority = vault_authority(request->proxy->vault, err);
	auto_strv struct strv trusted = { 0 };
	auto_buf struct buf key = { 0 };

	if (!authority || trust_read(request->proxy->policy, &trusted, err) < 0 ||
	    authority_leaf_key(authority, &key, err) < 0)
		return -1;
	wire_put_list(&request->answer, trusted.v);
	wire_put_str(&request->answer, buf_str(&key));
	return 0;
}

static int give_certificate(struct request *request, struct err *err)
{
	const struct authority *authority = vault_authority(request->proxy->vault, err);
	auto_buf struct buf der = { 0 };

	if (!authority || authority_certify(authority, &request->route.host, &der, err) < 0)
		return -1;
	wire_put_bytes(&request->answer, der.data, der.len);
	return 0;
}

static int check_use(const struct request *request, const struct credential_target *target,
		     struct err *err)
{
	struct sockaddr_storage peer;
	socklen_t len = sizeof(peer);

	if (!credential_target_has_host(target, &request->route.host, request->route.port) ||
	    !credential_target_has_path(target, request->path) || streq(request->method, "TRACE"))
		return FORBIDDEN;
	if (getpeername(request->frame.fds[0], (struct sockaddr *)&peer, &len) < 0)
		return err_errno(err, "the connection broke");
	return 0;
}

static int record_use(const struct request *request, const char *event, struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "credential", request->entry->credential.name);
	route_add_request(fields, request->method, request->path);
	return route_record(request->proxy, &request->route, event, fields, err);
}

static int give_secret(struct request *request, struct err *err)
{
	const struct credential *credential = &request->entry->credential;
	int result = credential->source == SOURCE_AWS ?
			     FORBIDDEN :
			     check_use(request, &credential->target, err);
	auto_free char *secret = NULL;

	if (result < 0)
		return result;
	secret = vault_secret(request->proxy->vault, request->entry, err);
	if (!secret)
		return -1;
	wire_put_str(&request->answer, secret);
	return record_use(request, "inject", err);
}

static int give_signing_key(struct request *request, struct err *err)
{
	const struct credential *credential = &request->entry->credential;
	const char *region = request->words.v[0], *service = request->words.v[1];
	int result = credential_signs(credential, region, service) ?
			     check_use(request, &credential->target, err) :
			     FORBIDDEN;
	auto_aws_keys struct aws_keys keys = { 0 };
	struct digest key;
	time_t now;

	if (result < 0)
		return result;
	if (vault_aws_keys(request->proxy->vault, request->entry, &keys, err) < 0)
		return -1;
	now = time(NULL);
	key = aws_derive_key(&keys, now, region, service);
	wire_put_str(&request->answer, keys.id);
	wire_put_str(&request->answer, keys.token ?: "");
	wire_put_int(&request->answer, now);
	wire_put_bytes(&request->answer, &key, sizeof(key));
	return record_use(request, "inject", err);
}

static int begin_refresh(struct request *request, struct err *err)
{
	const struct credential *credential = &request->entry->credential;
	int result = check_use(request, &credential->oauth.target, err);
	auto_free char *token = NULL;

	if (result < 0)
		return result;
	if (record_use(request, "refresh", err) < 0)
		return -1;
	token = login_begin(request->refresh, request->proxy->policy, credential, err);
	if (!token)
		return -1;
	wire_put_str(&request->answer, token);
	wire_put_str(&request->answer,
		     json_as_str(field_get(request->refresh->file, credential->field)) ?: "");
	return 0;
}

static int end_refresh(struct request *request, struct err *err)
{
	char *const *tokens = request->words.v;
	int result = 0;

	if (tokens[TOKEN_ACCESS][0] || tokens[TOKEN_REFRESH][0])
		result = login_save(request->refresh, request->proxy->policy, tokens,
				    request->lifetime, err);
	login_end(request->refresh);
	return result;
}

static const struct row {
	enum monitor_request type;
	enum subject subject;
	size_t words;
	int (*handle)(struct request *request, struct err *err);
} rows[] = {
	{ REQUEST_CONNECT, ABOUT_ROUTE, 2, connect_host },
	{ REQUEST_ADMIT, ABOUT_ROUTE, 5, admit },
	{ REQUEST_RECORD_DENIAL, ABOUT_ROUTE, 1, record_denial },
	{ REQUEST_RECORD_FAULT, ABOUT_ROUTE, 1, record_fault },
	{ REQUEST_TLS_SETUP, ABOUT_CONNECTION, 0, give_tls_setup },
	{ REQUEST_CERTIFICATE, ABOUT_CONNECTION, 0, give_certificate },
	{ REQUEST_SECRET, ABOUT_USE, 0, give_secret },
	{ REQUEST_SIGNING_KEY, ABOUT_USE, 2, give_signing_key },
	{ REQUEST_REFRESH_BEGIN, ABOUT_USE, 0, begin_refresh },
	{ REQUEST_REFRESH_END, ABOUT_REFRESH, 3, end_refresh },
};

/* The protocol and the host may be empty, for a fault that came before they were known. */
static bool read_route(struct frame *frame, struct route *route)
{
	static const char *const protocols[] = { "http", "connect", "socks5" };
	auto_free char *protocol = frame_str(frame);
	auto_free char *name = frame_str(frame);
	int64_t port = frame_int(frame);
	struct err ignored;

	for (size_t i = 0; i < ARRAY_LEN(protocols); i++)
		if (streq(protocol, protocols[i]))
			route->protocol = protocols[i];
	route->port = (unsigned int)port;
	return (route->protocol || !protocol[0]) && port >= 0 && port <= PORT_MAX &&
	       (!name[0] || host_parse(&route->host, name, strlen(name), &ignored) == 0);
}

static bool read_connection(struct request *request)
{
	auto_buf struct buf receipt = { 0 };

	frame_bytes(&request->frame, &receipt);
	return request->frame.fd_count == 1 && request->route.protocol &&
	       receipt_is_for(&request->route, request->frame.fds[0], &receipt);
}

/* There is a vault, or no receipt would have been made. */
static bool read_use(struct request *request)
{
	uint64_t index = (uint64_t)frame_int(&request->frame);

	request->method = frame_str(&request->frame);
	request->path = frame_str(&request->frame);
	if (index >= request->proxy->vault->count)
		return false;
	request->entry = &request->proxy->vault->entries[index];
	return strlen(request->method) <= METHOD_LENGTH_MAX &&
	       strlen(request->path) <= HEAD_BYTES_MAX;
}

static bool read_subject(struct request *request, enum subject subject)
{
	if (request->refresh->credential || subject == ABOUT_REFRESH) {
		request->lifetime = frame_int(&request->frame);
		return request->refresh->credential && subject == ABOUT_REFRESH;
	}
	if (!read_route(&request->frame, &request->route))
		return false;
	if (subject == ABOUT_ROUTE)
		return request->frame.fd_count == 0;
	return read_connection(request) && (subject == ABOUT_CONNECTION || read_use(request));
}

/* Agents try again after a 401 or a 5xx, but show a 400 and stop. */
static int refuse_withheld(const struct request *request, struct err *err)
{
	err_set(err, "the credential %s is not given to a job that a jail submits",
		request->entry->credential.name);
	err->status = 400;
	return err_remedy(err, "start sjail in the job instead, from outside the jail: "
			       "sbatch --wrap 'sjail AGENT ...', or srun sjail AGENT ...");
}

/* A handler runs only once the whole request has been read and found well formed. */
static int dispatch(struct request *request, struct err *err)
{
	for (const struct row *row = rows; row < rows + ARRAY_LEN(rows); row++) {
		if (row->type != request->frame.type)
			continue;
		if (!read_subject(request, row->subject))
			return FORBIDDEN;
		for (size_t i = 0; i < row->words; i++)
			strv_take(&request->words, frame_str(&request->frame));
		if (!frame_done(&request->frame))
			return FORBIDDEN;
		return request->entry && request->entry->withheld ? refuse_withheld(request, err) :
								    row->handle(request, err);
	}
	return FORBIDDEN;
}

/* Returns 1 to go on, 0 at the channel's end, or -1. */
static int serve_one(const struct proxy *proxy, int channel, struct login_refresh *refresh)
{
	auto_request struct request request = { proxy, refresh, .connection = -1 };
	struct err err = { 0 };
	int result;

	if (wire_receive(channel, &request.frame, refresh->credential ? REFRESH_MS : -1, &err) <= 0)
		return 0;
	result = dispatch(&request, &err);
	if (result == FORBIDDEN) {
		err_set(&err, "the proxy's network side made a forbidden request, of type %u",
			request.frame.type);
		route_record_fault(proxy, &(struct route){ 0 }, &err);
		return -1;
	}
	if (result < 0)
		return answer_send_fault(channel, &err) == 0;
	return wire_send(channel, ANSWER_DONE, &request.answer, &request.connection,
			 request.connection >= 0) == 0;
}

int requests_serve(const struct proxy *proxy, int channel)
{
	struct login_refresh refresh = { 0 };
	int result;

	do
		result = serve_one(proxy, channel, &refresh);
	while (result > 0);
	login_end(&refresh);
	return result;
}
