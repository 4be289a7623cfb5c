#include "proxy/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "proxy/placeholder.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define STATED_HASH "X-Amz-Content-Sha256"
#define DATE_LENGTH 8

struct digest {
	unsigned char bytes[SHA256_DIGEST_LENGTH];
};

void sigv4_scope_free(struct sigv4_scope *scope)
{
	free(scope->region);
	free(scope->service);
	strv_free(&scope->headers);
	*scope = (struct sigv4_scope){ 0 };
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

static void add_hex(struct buf *out, struct digest digest)
{
	for (size_t i = 0; i < sizeof(digest.bytes); i++)
		buf_addf(out, "%02x", digest.bytes[i]);
}

static struct digest hash_of(const struct buf *data)
{
	struct digest digest;

	if (!SHA256((const unsigned char *)buf_str(data), data->len, digest.bytes))
		abort();
	return digest;
}

static struct digest keyed(const void *key, size_t key_len, const char *text)
{
	struct digest digest;

	if (!HMAC(EVP_sha256(), key, (int)key_len, (const unsigned char *)text, strlen(text),
		  digest.bytes, NULL))
		abort();
	return digest;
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
		add_hex(out, hash_of(&request->body));
	return 0;
}

/* @steps is the scope: the date, the region, the service and a constant. */
static struct digest signature_of(const char *text, const char *secret, const struct strv *steps)
{
	auto_free char *root = xasprintf("AWS4%s", secret);
	struct digest key = keyed(root, strlen(root), steps->v[0]);

	for (size_t i = 1; i < steps->n; i++)
		key = keyed(key.bytes, sizeof(key.bytes), steps->v[i]);
	return keyed(key.bytes, sizeof(key.bytes), text);
}

int sigv4_sign(struct http_message *request, const struct sigv4_scope *scope,
	       const struct aws_keys *keys, time_t now, struct err *err)
{
	auto_strv struct strv names = { 0 };
	auto_strv struct strv steps = { 0 };
	auto_buf struct buf canonical = { 0 };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf value = { 0 };
	auto_free char *path = NULL;
	auto_free char *list = NULL;
	char stamp[32];
	struct tm when;

	if (!gmtime_r(&now, &when) || !strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &when))
		return err_set(err, "the clock is out of range");
	http_unset(request, "Authorization");
	http_unset(request, "X-Amz-Security-Token");
	http_set(request, "X-Amz-Date", stamp);
	if (keys->token)
		http_set(request, "X-Amz-Security-Token", keys->token);
	choose_headers(&names, request, scope);
	if (make_canonical(&canonical, request, scope->service, &names, err) < 0)
		return -1;

	path = xasprintf("%.*s/%s/%s/aws4_request", DATE_LENGTH, stamp, scope->region,
			 scope->service);
	strv_split(&steps, path, "/");
	buf_addf(&text, ALGORITHM "\n%s\n%s\n", stamp, path);
	add_hex(&text, hash_of(&canonical));
	list = strv_join(&names, ";");
	buf_addf(&value, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=", keys->id,
		 path, list);
	add_hex(&value, signature_of(buf_str(&text), keys->secret, &steps));
	http_set(request, "Authorization", buf_str(&value));
	return 0;
}
