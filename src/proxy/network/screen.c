/*
 * This runs in the network side, and trusts nothing in a request. The monitor judges a method and a
 * path; this tells it what only the headers and the body show: that they would make a server do
 * something else, or that a POST only downloads.
 */
#include "proxy/network/screen.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

#define LFS_BODY_BYTES_MAX (1U << 20)

/* CGI and its heirs read _ and . in a header's name as they read -. */
static bool overrides(const struct buf *header)
{
	static const char *const names[] = {
		"*method-override", "x-http-method", "x-method",	"x-original-*",
		"x-rewrite-*",	    "x-forwarded-*", "x-envoy-origin*", "x-*-override",
		"forwarded",	    "x-host",	     "destination",	NULL,
	};
	static const char *const judged[] = { "content-*", "transfer-encoding", NULL };
	auto_free char *name = xstrdup(buf_str(header));

	for (char *at = name; *at; at++)
		*at = (char)(isalnum((unsigned char)*at) ? tolower((unsigned char)*at) : '-');
	/* Under such a name, a server would read another body or type than the proxy did. */
	return text_matches(name, names) ||
	       (text_matches(name, judged) && strcasecmp(name, buf_str(header)) != 0);
}

/*
 * PHP drops the spaces before a parameter's name, ends it at a NUL, and reads a dot or a space in
 * it as _. So any punctuation before "method" counts.
 */
static bool parameter_overrides(const char *parameter)
{
	static const char *const names[] = { "*method?override", "*httpmethod", "*http?method",
					     NULL };
	const char *start = parameter;
	auto_free char *name = NULL;

	while (*start && *start != '=' && !isalnum((unsigned char)*start))
		start++;
	name = xstrndup(start, strcspn(start, "=[]"));
	return (start != parameter && streq(name, "method")) || text_matches(name, names);
}

static bool query_overrides(const char *target)
{
	const char *query = strchrnul(target, '?');
	auto_strv struct strv parameters = { 0 };
	auto_buf struct buf plain = { 0 };

	http_unescape(&plain, query, strlen(query));
	for (size_t i = 0; i < plain.len; i++)
		plain.data[i] = (char)(tolower((unsigned char)plain.data[i]) ?: '=');
	strv_split(&parameters, buf_str(&plain), "?&;");
	strv_each(parameter, &parameters)
		if (parameter_overrides(*parameter))
			return true;
	return false;
}

const char *screen_objection(const struct http_message *request)
{
	static const char *const bodiless[] = { "GET", "HEAD", "OPTIONS", NULL };

	if (request->websocket)
		return "it asks for a WebSocket";
	if (text_matches(request->method, bodiless) && (request->chunked || request->length > 0))
		return "it has a body";
	for (size_t i = 0; i < request->header_count; i++)
		if (overrides(&request->headers[i].name))
			return "a header names another method, path, host or body";
	return query_overrides(buf_str(&request->line)) ? "its query names another method" : NULL;
}

static bool has_type(const struct http_message *request, const char *type)
{
	const char *given = http_get(request, "Content-Type");

	return given && http_count(request, "Content-Type") == 1 &&
	       strncasecmp(given, type, strlen(type)) == 0 &&
	       (!given[strlen(type)] || strcasecmp(given + strlen(type), "; charset=utf-8") == 0);
}

/* Rebuilt, since parsers differ on a member that is given twice, or in another case. */
bool screen_lfs_download(struct http_message *request)
{
	static const char *const members[] = { "operation", "transfers", "ref", "objects",
					       "hash_algo" };
	struct err ignored;
	auto_json struct json_object *given =
		json_parse(buf_str(&request->body), request->body.len, &ignored);
	auto_json struct json_object *rebuilt = json_object_new_object();
	struct json_object *value;

	if (!streq(json_get_str(given, "operation") ?: "", "download") ||
	    http_get(request, "Content-Encoding"))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(members); i++)
		if (json_object_object_get_ex(given, members[i], &value))
			json_object_object_add(rebuilt, members[i], json_object_get(value));
	buf_free(&request->body);
	buf_add_str(&request->body, json_text(rebuilt));
	http_set_length(request);
	return true;
}

/* Returns 1 for the POST of git's fetch, npm's audit or git-lfs's download, else 0; or -1. */
static int fetches(struct http_message *request, struct stream *client, struct err *err)
{
	const char *type = request_fetch_type(buf_str(&request->line));

	if (!streq(request->method, "POST") || !type || !has_type(request, type))
		return 0;
	if (!streq(type, FETCH_TYPE_LFS))
		return 1;
	if (http_read_body(request, client, LFS_BODY_BYTES_MAX, err) < 0)
		return -1;
	return screen_lfs_download(request);
}

int screen_request(const struct remote *remote, struct http_message *request, struct stream *client,
		   struct err *err)
{
	int fetch;

	if (!remote->limited)
		return 0;
	fetch = fetches(request, client, err);
	return fetch < 0 ? -1 : ask_admit(remote, request, fetch, screen_objection(request), err);
}
