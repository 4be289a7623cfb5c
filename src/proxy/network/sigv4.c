#include "proxy/network/sigv4.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "proxy/placeholder.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define STATED_HASH "X-Amz-Content-Sha256"
#define DATE_LENGTH 8

void sigv4_scope_free(struct sigv4_scope *scope)
{
	free(scope->region);
	free(scope->service);
	strv_free(&scope->headers);
	*scope = (struct sigv4_scope){ 0 };
}

void sigv4_key_free(struct sigv4_key *key)
{
	free(key->id);
	free(key->token);
}

bool sigv4_parse(const char *authorization, struct sigv4_scope *scope)
{
	auto_strv struct strv words = { 0 };
	auto_strv struct strv parts = { 0 };

	if (!authorization || !starts_with(authorization, ALGORITHM " "))
		return false;
	strv_split(&words, authorization, ", ");
	strv_split(&parts, env_get(words.v, "Credential") ?: "", "/");
	if (parts.n != 5 || !streq(parts.v[0], PLACEHOLDER_AWS_KEY_ID))
		return false;
	scope->region = xstrdup(parts.v[2]);
	scope->service = xstrdup(parts.v[3]);
	strv_split(&scope->headers, env_get(words.v, "SignedHeaders") ?: "", ";");
	return true;
}

bool sigv4_needs_body(const struct http_message *request)
{
	return !http_get(request, STATED_HASH);
}

/* Every service but S3 encodes the path on the wire once more: ":" is %3A, and "%3A" is %253A. */
static int add_path(struct buf *out, const char *path, const char *service, struct err *err)
{
	auto_strv struct strv segments = { 0 };

	if (starts_with(service, "s3")) {
		buf_add_str(out, path);
		return 0;
	}
	strv_split(&segments, path, "/");
	if (strv_has(&segments, ".") || strv_has(&segments, ".."))
		return http_fault(err, 400, "a path with . or .. in it is not signed");
	strv_each(segment, &segments) {
		buf_add_char(out, '/');
		http_escape(out, *segment, strlen(*segment));
	}
	if (ends_with(path, "/"))
		buf_add_char(out, '/');
	return 0;
}

static void add_recoded(struct buf *out, char *text, size_t len)
{
	auto_buf struct buf plain = { 0 };

	for (size_t i = 0; i < len; i++)
		if (text[i] == '+')
			text[i] = ' ';
	http_unescape(&plain, text, len);
	http_escape(out, plain.data, plain.len);
}

static int compare_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort(struct strv *list)
{
	if (list->n > 1)
		qsort(list->v, list->n, sizeof(*list->v), compare_text);
}

static void add_query(struct buf *out, const char *query)
{
	auto_strv struct strv pairs = { 0 };

	strv_split(&pairs, query, "&");
	/* A space stands for "=" while sorting, so that a name comes before longer ones. */
	strv_each(pair, &pairs) {
		size_t name = strcspn(*pair, "=");
		char *value = *pair + name + ((*pair)[name] == '=');
		struct buf recoded = { 0 };

		add_recoded(&recoded, *pair, name);
		buf_add_char(&recoded, ' ');
		add_recoded(&recoded, value, strlen(value));
		str_replace(pair, buf_take(&recoded));
	}
	sort(&pairs);
	strv_each(pair, &pairs) {
		(*pair)[strcspn(*pair, " ")] = '=';
		buf_addf(out, "%s%s", pair == pairs.v ? "" : "&", *pair);
	}
}

static void choose_headers(struct strv *names, const struct http_message *request,
			   const struct sigv4_scope *scope)
{
	for (size_t i = 0; i < request->header_count; i++) {
		auto_free char *name = xstrdup(buf_str(&request->headers[i].name));

		for (char *at = name; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if ((streq(name, "host") || starts_with(name, "x-amz-") ||
		     strv_has(&scope->headers, name)) &&
		    !strv_has(names, name))
			strv_push(names, name);
	}
	sort(names);
}

static void add_header(struct buf *out, const struct http_message *request, const char *name)
{
	char separator = ':';

	buf_add_str(out, name);
	for (size_t i = 0; i < request->header_count; i++) {
		auto_strv struct strv words = { 0 };
		auto_free char *value = NULL;

		if (strcasecmp(buf_str(&request->headers[i].name), name) != 0)
			continue;
		strv_split(&words, buf_str(&request->headers[i].value), " \t");
		value = strv_join(&words, " ");
		buf_addf(out, "%c%s", separator, value);
		separator = ',';
	}
	buf_add_char(out, '\n');
}

static int make_canonical(struct buf *out, const struct http_message *request, const char *service,
			  const struct strv *names, struct err *err)
{
	const char *target = buf_str(&request->line), *query = strchrnul(target, '?');
	const char *stated = http_get(request, STATED_HASH);
	auto_free char *path = xstrndup(target, (size_t)(query - target));
	auto_free char *list = strv_join(names, ";");

	if (stated && starts_with(stated, "STREAMING-AWS4"))
		return http_fault(err, 501,
				  "a body whose chunks are each signed cannot be signed again");
	buf_addf(out, "%s\n", request->method);
	if (add_path(out, path, service, err) < 0)
		return -1;
	buf_add_char(out, '\n');
	add_query(out, query[0] ? query + 1 : "");
	buf_add_char(out, '\n');
	strv_each(name, names)
		add_header(out, request, *name);
	buf_addf(out, "\n%s\n", list);
	if (stated)
		buf_add_str(out, stated);
	else
		digest_add_hex(out, digest_of(buf_str(&request->body), request->body.len));
	return 0;
}

int sigv4_sign(struct http_message *request, const struct sigv4_scope *scope,
	       const struct sigv4_key *key, struct err *err)
{
	auto_strv struct strv names = { 0 };
	auto_buf struct buf canonical = { 0 };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf value = { 0 };
	auto_free char *path = NULL;
	auto_free char *list = NULL;
	char stamp[32];
	struct tm when;

	if (!gmtime_r(&key->time, &when) ||
	    !strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &when))
		return err_set(err, "the clock is out of range");
	http_unset(request, "Authorization");
	http_unset(request, "X-Amz-Security-Token");
	http_set(request, "X-Amz-Date", stamp);
	if (key->token)
		http_set(request, "X-Amz-Security-Token", key->token);
	choose_headers(&names, request, scope);
	if (make_canonical(&canonical, request, scope->service, &names, err) < 0)
		return -1;

	path = xasprintf("%.*s/%s/%s/aws4_request", DATE_LENGTH, stamp, scope->region,
			 scope->service);
	buf_addf(&text, ALGORITHM "\n%s\n%s\n", stamp, path);
	digest_add_hex(&text, digest_of(canonical.data, canonical.len));
	list = strv_join(&names, ";");
	buf_addf(&value, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=", key->id, path,
		 list);
	digest_add_hex(&value, digest_keyed(&key->derived, sizeof(key->derived), buf_str(&text)));
	http_set(request, "Authorization", buf_str(&value));
	return 0;
}
