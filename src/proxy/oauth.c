#include "proxy/oauth.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/field.h"
#include "proxy/limits.h"
#include "proxy/placeholder.h"
#include "proxy/source.h"

#define REPLY_MS 60000
#define LIFETIME_MAX (INT64_MAX / 4000) /* in seconds; keeps the sums below from overflowing */

/* Only these are sent on: another could name a second grant, or another account. */
static const char *const refresh_fields[] = {
	"grant_type", "refresh_token", "client_id",  "client_secret",	 "scope",
	"resource",   "audience",      "expires_in", "client_assertion", "client_assertion_type",
	NULL,
};

static pthread_mutex_t refreshing = PTHREAD_MUTEX_INITIALIZER;

void oauth_stop(void)
{
	pthread_mutex_lock(&refreshing);
}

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

/* One lock for all of the user's jails, on every node. It is kept out of the real home. */
static int take_lock(const struct policy *policy, struct err *err)
{
	auto_free char *path = path_join(policy->state_dir, "oauth.lock");
	auto_fd int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct flock whole = { .l_type = F_WRLCK };

	if (fd >= 0 && TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &whole)) == 0)
		return take_fd(&fd);
	err_errno(err, "cannot lock %s", path);
	return err_remedy(err, "set state_dir to a shared filesystem that has file locks");
}

struct refresh {
	struct vault *vault;
	struct vault_entry *entry;
	struct exchange *exchange;
	struct http_message *reply;
};

static void keep_secret(struct refresh *refresh, const char *secret)
{
	scrub_add(&refresh->exchange->scrubber, secret);
	vault_remember(refresh->vault, refresh->entry, secret);
}

/* The file is read under the lock, as another jail may just have used up the token in it. */
static int put_real_token(struct refresh *refresh, struct json_object *file, struct err *err)
{
	const struct credential *credential = &refresh->entry->credential;
	struct http_message *request = refresh->exchange->request;
	auto_free char *token = source_check_secret(
		json_as_str(field_get(file, credential->oauth.refresh_field)), err);
	auto_buf struct buf encoded = { 0 };
	struct buf body = { 0 };

	if (!token)
		return err_prefix(err, "the refresh token in %s", credential->file);
	keep_secret(refresh, token);
	keep_secret(refresh, json_as_str(field_get(file, credential->field)));
	http_escape(&encoded, token, strlen(token));
	scrub_add(&refresh->exchange->scrubber, encoded.data);
	http_set(request, "Content-Type", swap_in_body(credential, &request->body, token, &body));
	http_set(request, "Accept", "application/json");
	buf_free(&request->body);
	request->body = body;
	http_set_length(request);
	return 0;
}

static int ask(struct exchange *exchange, struct http_message *reply, struct err *err)
{
	long long deadline = clock_ms() + REPLY_MS;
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

static void move_token(struct refresh *refresh, struct json_object *answer, enum token_kind kind,
		       struct json_object *file, const char *field)
{
	static const char *const names[] = { "access_token", "refresh_token", "id_token" };
	const char *token = json_get_str(answer, names[kind]);
	auto_free char *placeholder = placeholder_for(&refresh->entry->credential, kind, token);

	if (!token || !token[0])
		return;
	keep_secret(refresh, token);
	if (field)
		field_set(file, file, field, json_object_new_string(token));
	json_add_str(answer, names[kind], placeholder);
}

static void note_times(const struct credential *credential, struct json_object *answer,
		       struct json_object *file)
{
	int64_t lifetime = json_object_get_int64(field_get(answer, "expires_in"));
	time_t now = time(NULL);
	char stamp[32];
	struct tm when;

	if (credential->oauth.expires_ms_field && lifetime > 0 && lifetime < LIFETIME_MAX)
		field_set(file, file, credential->oauth.expires_ms_field,
			  json_object_new_int64((now + lifetime) * 1000));
	if (credential->oauth.refreshed_at_field && gmtime_r(&now, &when) &&
	    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", &when))
		field_set(file, file, credential->oauth.refreshed_at_field,
			  json_object_new_string(stamp));
}

/* Moves the tokens from the reply to the file at @path, which held @earlier before the request. */
static int save_tokens(struct refresh *refresh, const char *path, struct json_object *earlier,
		       struct err *err)
{
	const struct credential *credential = &refresh->entry->credential;
	struct buf *body = &refresh->reply->body;
	auto_json struct json_object *answer = json_parse(body->data, body->len, err);
	auto_json struct json_object *latest = source_read_json(refresh->vault->policy, path, err);
	struct json_object *file = latest ? latest : earlier;
	auto_free char *text = NULL;

	if (!answer || (!json_get_str(answer, "access_token") && !field_get(answer, "error")))
		return http_fault(err, 502,
				  "the reply to the refresh is not OAuth's, and is withheld");
	if (!json_get_str(answer, "access_token"))
		return 0;
	move_token(refresh, answer, TOKEN_ACCESS, file, credential->field);
	move_token(refresh, answer, TOKEN_REFRESH, file, credential->oauth.refresh_field);
	move_token(refresh, answer, TOKEN_ID, file, credential->oauth.id_field);
	note_times(credential, answer, file);
	text = xasprintf("%s\n", json_text(file));
	if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) < 0) {
		err_errno(err, "cannot save the new login in %s", path);
		return err_remedy(
			err, "ask the user to make room, and to log in again outside the jail");
	}
	buf_free(body);
	buf_add_str(body, json_text(answer));
	return 0;
}

static int refresh_locked(struct refresh *refresh, struct err *err)
{
	const struct policy *policy = refresh->vault->policy;
	auto_fd int lock = take_lock(policy, err);
	auto_free char *path =
		lock < 0 ? NULL : source_path(policy, refresh->entry->credential.file, err);
	auto_json struct json_object *file = path ? source_read_json(policy, path, err) : NULL;
	auto_free char *dir = path ? path_parent(path) : NULL;

	if (!file)
		return -1;
	/* The token works once, so it is not spent if its successor could not be kept. */
	if (access(dir, W_OK) < 0)
		return err_errno(err, "could not save a new login in %s", dir);
	if (put_real_token(refresh, file, err) < 0 ||
	    ask(refresh->exchange, refresh->reply, err) < 0)
		return -1;
	return refresh->reply->status / 100 == 2 ? save_tokens(refresh, path, file, err) : 0;
}

int oauth_refresh(struct vault *vault, struct vault_entry *entry, struct exchange *exchange,
		  struct err *err)
{
	auto_http struct http_message reply = { 0 };
	struct refresh refresh = { vault, entry, exchange, &reply };
	auto_buf struct buf out = { 0 };
	int result;

	exchange->carries_secret = true;
	exchange->request->websocket = false;
	pthread_mutex_lock(&refreshing);
	result = refresh_locked(&refresh, err);
	pthread_mutex_unlock(&refreshing);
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
