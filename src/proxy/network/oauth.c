#include "proxy/network/oauth.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/field.h"
#include "proxy/limits.h"
#include "proxy/placeholder.h"

/* Only these are sent on: another could name a second grant, or another account. */
static const char *const refresh_fields[] = {
	"grant_type", "refresh_token", "client_id",  "client_secret",	 "scope",
	"resource",   "audience",      "expires_in", "client_assertion", "client_assertion_type",
	NULL,
};

static bool swap_in_json(const struct credential *credential, struct json_object *body,
			 const char *token, struct buf *out)
{
	auto_json struct json_object *known = json_object_new_object();

	if (!streq(json_get_str(body, "grant_type") ?: "", "refresh_token") ||
	    !placeholder_is_in(credential, TOKEN_REFRESH, json_get_str(body, "refresh_token")))
		return false;
	json_object_object_foreach(body, name, value)
		if (text_matches(name, refresh_fields))
			json_object_object_add(known, name, json_object_get(value));
	json_add_str(known, "refresh_token", token);
	buf_add_str(out, json_text(known));
	return true;
}

static bool swap_in_form(const struct credential *credential, const char *body, const char *token,
			 struct buf *out)
{
	auto_strv struct strv pairs = { 0 };

	strv_split(&pairs, body, "&");
	if (!streq(env_get(pairs.v, "grant_type") ?: "", "refresh_token") ||
	    !placeholder_is_in(credential, TOKEN_REFRESH, env_get(pairs.v, "refresh_token")))
		return false;
	strv_each(pair, &pairs) {
		auto_free char *name = xstrndup(*pair, strcspn(*pair, "="));

		if (text_matches(name, refresh_fields) && !streq(name, "refresh_token"))
			buf_addf(out, "%s&", *pair);
	}
	buf_add_str(out, "refresh_token=");
	http_escape(out, token, strlen(token));
	return true;
}

/*
 * Appends the body with @token as its refresh_token, and returns the type that it must be sent as.
 * Anywhere else, or read as the other type, the token could land in a field that the server echoes.
 */
static const char *swap_in_body(const struct credential *credential, const struct buf *body,
				const char *token, struct buf *out)
{
	struct err ignored;
	auto_json struct json_object *json = json_parse(body->data, body->len, &ignored);

	if (json)
		return swap_in_json(credential, json, token, out) ? "application/json" : NULL;
	if (!swap_in_form(credential, buf_str(body), token, out))
		return NULL;
	return "application/x-www-form-urlencoded";
}

bool oauth_is_refresh(const struct credential *credential, const struct http_message *request)
{
	auto_buf struct buf unused = { 0 };

	return swap_in_body(credential, &request->body, "", &unused) != NULL;
}

static bool json_is_plain(struct json_object *body)
{
	for (const char *const *name = refresh_fields; *name; name++) {
		struct json_object *value = field_get(body, *name);

		if (value && !json_as_str(value) && !json_object_is_type(value, json_type_int))
			return false;
	}
	return true;
}

static bool form_is_plain(const char *body)
{
	auto_strv struct strv pairs = { 0 }, seen = { 0 };

	strv_split(&pairs, body, "&");
	strv_each(pair, &pairs) {
		auto_free char *name = xstrndup(*pair, strcspn(*pair, "="));

		if (!text_matches(name, refresh_fields))
			continue;
		/* Some servers split a form at semicolons too. */
		if (strchr(*pair, ';') || strv_has(&seen, name))
			return false;
		strv_push(&seen, name);
	}
	return true;
}

const char *oauth_objection(const struct http_message *request)
{
	struct err ignored;
	auto_json struct json_object *json =
		json_parse(request->body.data, request->body.len, &ignored);

	if (strpbrk(buf_str(&request->line), "?;") || http_get(request, "Content-Encoding"))
		return "a refresh cannot have a query or a Content-Encoding";
	if (json ? !json_is_plain(json) : !form_is_plain(buf_str(&request->body)))
		return "a refresh must give each field one plain value";
	return NULL;
}

struct refresh {
	struct offered *offered;
	struct exchange *exchange;
	struct http_message *reply;
	struct new_login login;
};

static void keep_secret(struct refresh *refresh, const char *secret)
{
	scrub_add(&refresh->exchange->scrubber, secret);
	offered_remember(refresh->offered, secret);
}

static void put_real_token(struct refresh *refresh, const char *token)
{
	const struct credential *credential = &refresh->offered->credential;
	struct http_message *request = refresh->exchange->request;
	auto_buf struct buf encoded = { 0 };
	struct buf body = { 0 };

	keep_secret(refresh, token);
	http_escape(&encoded, token, strlen(token));
	scrub_add(&refresh->exchange->scrubber, encoded.data);
	http_set(request, "Content-Type", swap_in_body(credential, &request->body, token, &body));
	http_set(request, "Accept", "application/json");
	buf_free(&request->body);
	request->body = body;
	http_set_length(request);
}

static int send_refresh(struct exchange *exchange, struct http_message *reply, struct err *err)
{
	long long deadline = clock_ms() + REFRESH_REPLY_MS;
	auto_buf struct buf out = { 0 };

	http_write_head(&out, exchange->request);
	buf_add(&out, exchange->request->body.data, exchange->request->body.len);
	if (stream_send(exchange->server, out.data, out.len) < 0)
		return err_errno(err, "cannot send the refresh request");
	do {
		http_start_reply(reply, exchange->request->method);
		if (http_read_head(reply, exchange->server, deadline, err) < 0)
			return -1;
	} while (reply->status < 200);
	return http_read_body(reply, exchange->server, OAUTH_BODY_BYTES_MAX, err);
}

static void move_token(struct refresh *refresh, struct json_object *answer, enum token_kind kind)
{
	static const char *const names[] = { "access_token", "refresh_token", "id_token" };
	const char *token = json_get_str(answer, names[kind]);
	auto_free char *placeholder = placeholder_for(&refresh->offered->credential, kind, token);

	if (!token || !token[0])
		return;
	keep_secret(refresh, token);
	refresh->login.tokens[kind] = xstrdup(token);
	json_add_str(answer, names[kind], placeholder);
}

/* Moves the tokens from the reply to refresh->login. */
static int take_tokens(struct refresh *refresh, struct err *err)
{
	struct buf *body = &refresh->reply->body;
	auto_json struct json_object *answer = json_parse(body->data, body->len, err);

	if (!answer || (!json_get_str(answer, "access_token") && !field_get(answer, "error")))
		return http_fault(err, 502,
				  "the reply to the refresh is not OAuth's, and is withheld");
	if (!json_get_str(answer, "access_token"))
		return 0;
	move_token(refresh, answer, TOKEN_ACCESS);
	move_token(refresh, answer, TOKEN_REFRESH);
	move_token(refresh, answer, TOKEN_ID);
	refresh->login.lifetime = json_object_get_int64(field_get(answer, "expires_in"));
	buf_free(body);
	buf_add_str(body, json_text(answer));
	return 0;
}

static int trade_token(struct refresh *refresh, const struct use *use, struct err *err)
{
	auto_free char *token = NULL;
	auto_free char *access = NULL;
	int channel = ask_refresh_begin(use, &token, &access, err), result;

	if (channel < 0)
		return -1;
	put_real_token(refresh, token);
	keep_secret(refresh, access);
	result = send_refresh(refresh->exchange, refresh->reply, err);
	if (result == 0 && refresh->reply->status / 100 == 2)
		result = take_tokens(refresh, err);
	return ask_refresh_end(channel, &refresh->login, err) < 0 ? -1 : result;
}

int oauth_refresh(struct offered *offered, const struct use *use, struct exchange *exchange,
		  struct err *err)
{
	auto_http struct http_message reply = { 0 };
	struct refresh refresh = { offered, exchange, .reply = &reply };
	auto_buf struct buf out = { 0 };
	int result;

	exchange->carries_secret = true;
	exchange->request->websocket = false;
	result = trade_token(&refresh, use, err);
	if (result < 0 || exchange_adapt_reply(exchange, &reply, err) < 0)
		return -1;
	scrub_text(&exchange->scrubber, &reply.body);
	http_set_length(&reply);
	http_write_head(&out, &reply);
	buf_add(&out, reply.body.data, reply.body.len);
	exchange->reusable =
		stream_send(exchange->client, out.data, out.len) == 0 && reply.keep_alive;
	return 0;
}
