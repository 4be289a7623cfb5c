#include "proxy/network/http.h"

#include <ctype.h>
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/limits.h"

#define TOKEN_BYTES "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* What on_head() can tell the parser. */
enum {
	HEAD_REFUSED = -1,
	HEAD_ACCEPTED,
	HEAD_WITHOUT_BODY,
};

static bool is_reply(const struct http_message *message)
{
	return message->parser.type == HTTP_RESPONSE;
}

static bool is_named(const struct http_header *header, const char *name)
{
	return strcasecmp(buf_str(&header->name), name) == 0;
}

const char *http_get(const struct http_message *message, const char *name)
{
	for (size_t i = 0; i < message->header_count; i++)
		if (is_named(&message->headers[i], name))
			return buf_str(&message->headers[i].value);
	return NULL;
}

size_t http_count(const struct http_message *message, const char *name)
{
	size_t count = 0;

	for (size_t i = 0; i < message->header_count; i++)
		count += is_named(&message->headers[i], name);
	return count;
}

void http_unset(struct http_message *message, const char *name)
{
	size_t kept = 0;

	for (size_t i = 0; i < message->header_count; i++) {
		if (is_named(&message->headers[i], name)) {
			buf_free(&message->headers[i].name);
			buf_free(&message->headers[i].value);
		} else {
			message->headers[kept++] = message->headers[i];
		}
	}
	message->header_count = kept;
}

void http_set(struct http_message *message, const char *name, const char *value)
{
	struct http_header header = { 0 };

	buf_add_str(&header.name, name);
	buf_add_str(&header.value, value);
	http_unset(message, buf_str(&header.name));
	*ARRAY_PUSH(message->headers, message->header_count) = header;
}

void http_set_length(struct http_message *message)
{
	auto_free char *length = xasprintf("%zu", message->body.len);

	http_set(message, "Content-Length", length);
	message->chunked = false;
}

static int on_line(http_parser *parser, const char *data, size_t len)
{
	struct http_message *message = parser->data;

	buf_add(&message->line, data, len);
	return 0;
}

static int on_name(http_parser *parser, const char *data, size_t len)
{
	struct http_message *message = parser->data;

	if (message->head_done) /* a trailer: dropped */
		return 0;
	if (message->in_value || message->header_count == 0) {
		if (message->header_count == HEADERS_MAX)
			return http_fault(take_ptr(&message->err), 431,
					  "there are more than %d headers", HEADERS_MAX);
		*ARRAY_PUSH(message->headers, message->header_count) = (struct http_header){ 0 };
		message->in_value = false;
	}
	buf_add(&message->headers[message->header_count - 1].name, data, len);
	return 0;
}

static int on_value(http_parser *parser, const char *data, size_t len)
{
	struct http_message *message = parser->data;

	if (message->head_done || message->header_count == 0)
		return 0;
	message->in_value = true;
	buf_add(&message->headers[message->header_count - 1].value, data, len);
	return 0;
}

static bool is_one_line(const struct buf *text)
{
	for (size_t i = 0; i < text->len; i++)
		if (iscntrl((unsigned char)text->data[i]) && text->data[i] != '\t')
			return false;
	return true;
}

/* The parsers and their releases differ in what they let through, so nothing is left to them. */
static const char *check_head(struct http_message *message)
{
	const char *coding, *length;

	if (message->parser.http_major != 1)
		return "the version is not HTTP/1.x";
	if (!is_one_line(&message->line) ||
	    (!is_reply(message) && strpbrk(buf_str(&message->line), " \t")))
		return "the first line has a control character";
	for (size_t i = 0; i < message->header_count; i++) {
		const struct buf *name = &message->headers[i].name;
		struct buf *value = &message->headers[i].value;

		if (!name->len || strspn(name->data, TOKEN_BYTES) != name->len ||
		    !is_one_line(value))
			return "a header has a character that is not allowed";
		while (value->len > 0 && isblank((unsigned char)value->data[value->len - 1]))
			value->data[--value->len] = '\0';
	}
	coding = http_get(message, "Transfer-Encoding");
	length = http_get(message, "Content-Length");
	if (http_count(message, "Transfer-Encoding") + http_count(message, "Content-Length") > 1)
		return "the body's length is given twice";
	if (coding && (strcasecmp(coding, "chunked") != 0 || !(message->parser.flags & F_CHUNKED)))
		return "the only Transfer-Encoding is chunked";
	if (length && (!text_to_uint(length, INT64_MAX, &message->length) ||
		       message->length != message->parser.content_length))
		return "Content-Length is not a number";
	if (http_count(message, "Host") > 1)
		return "Host is given twice";
	return NULL;
}

static bool reply_has_body(const struct http_message *reply)
{
	if (streq(reply->method, "HEAD") || streq(reply->method, "CONNECT"))
		return false;
	return reply->status >= 200 && reply->status != 204 && reply->status != 304;
}

static int on_head(http_parser *parser)
{
	struct http_message *message = parser->data;
	const char *fault = check_head(message), *upgrade = http_get(message, "Upgrade");

	if (fault) {
		http_fault(take_ptr(&message->err), 400, "malformed HTTP: %s", fault);
		return HEAD_REFUSED;
	}
	message->head_done = true;
	message->old_version = parser->http_minor == 0;
	message->chunked = parser->flags & F_CHUNKED;
	message->websocket = upgrade && strcasecmp(upgrade, "websocket") == 0;
	message->keep_alive = parser_keeps_alive(parser);
	if (!is_reply(message)) {
		message->method = parser_method(parser);
		return HEAD_ACCEPTED;
	}
	message->status = parser->status_code;
	if (reply_has_body(message))
		return HEAD_ACCEPTED;
	message->chunked = false;
	return HEAD_WITHOUT_BODY;
}

static int on_body(http_parser *parser, const char *data, size_t len)
{
	struct http_message *message = parser->data;

	buf_add(&message->body, data, len);
	return 0;
}

static int on_end(http_parser *parser)
{
	struct http_message *message = parser->data;

	message->done = true;
	return parser_pause(parser);
}

static const http_parser_settings callbacks = {
	.on_url = on_line,
	.on_status = on_line,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

void http_free(struct http_message *message)
{
	for (size_t i = 0; i < message->header_count; i++) {
		buf_free(&message->headers[i].name);
		buf_free(&message->headers[i].value);
	}
	free(message->headers);
	buf_free(&message->line);
	buf_free(&message->body);
	*message = (struct http_message){ 0 };
}

void http_start_request(struct http_message *message)
{
	http_free(message);
	parser_init(&message->parser, false, &callbacks);
}

void http_start_reply(struct http_message *message, const char *method)
{
	http_free(message);
	parser_init(&message->parser, true, &callbacks);
	message->method = method;
}

/* A bad reply is the server's fault, whatever status a bad request would get. */
static int blame(const struct http_message *message, struct err *err)
{
	if (!is_reply(message))
		return -1;
	err->status = 502;
	return err_prefix(err, "the server's reply");
}

static ssize_t execute(struct http_message *message, const char *data, size_t len, struct err *err)
{
	const char *fault = NULL;
	ssize_t used;

	message->parser.data = message;
	message->err = err;
	used = parser_run(&message->parser, &callbacks, data, len, &fault);
	if (take_ptr(&message->err) && used < 0)
		http_fault(err, 400, "malformed HTTP: %s", fault);
	return used < 0 ? blame(message, err) : used;
}

int http_feed(struct http_message *message, struct buf *in, struct err *err)
{
	while (in->len > 0 && !message->done) {
		size_t room = message->head_done ? in->len : HEAD_BYTES_MAX - message->head_bytes;
		ssize_t used = execute(message, in->data, in->len < room ? in->len : room, err);

		if (used < 0)
			return -1;
		buf_consume(in, (size_t)used);
		if (message->head_done)
			continue;
		message->head_bytes += (size_t)used;
		if (message->head_bytes >= HEAD_BYTES_MAX) {
			http_fault(err, 431, "the headers are larger than %d bytes",
				   HEAD_BYTES_MAX);
			return blame(message, err);
		}
	}
	return 0;
}

int http_feed_end(struct http_message *message, struct err *err)
{
	if (message->done ||
	    (message->head_done && execute(message, "", 0, err) == 0 && message->done))
		return 0;
	http_fault(err, 400, "the connection closed before the message was complete");
	return blame(message, err);
}

static int read_more(struct http_message *message, struct stream *from, long long deadline,
		     struct err *err)
{
	if (from->in.len > 0 || stream_await(from, deadline) == 0)
		return http_feed(message, &from->in, err);
	if (errno == ENODATA)
		return http_feed_end(message, err);
	err_errno(err, "the message did not arrive");
	err->status = errno == ETIMEDOUT ? 408 : 400;
	return blame(message, err);
}

int http_read_head(struct http_message *message, struct stream *from, long long deadline,
		   struct err *err)
{
	while (!message->head_done)
		if (read_more(message, from, deadline, err) < 0)
			return -1;
	return 0;
}

int http_read_body(struct http_message *message, struct stream *from, size_t limit, struct err *err)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
	long long deadline = clock_ms() + BUFFERED_BODY_MS;

	if (message->length <= limit && !is_reply(message) && http_get(message, "Expect")) {
		http_unset(message, "Expect");
		if (!message->done && stream_send(from, go_on, strlen(go_on)) < 0)
			return err_errno(err, "cannot answer the client");
	}
	while (!message->done && message->length <= limit && message->body.len <= limit)
		if (read_more(message, from, deadline, err) < 0)
			return -1;
	if (message->length > limit || message->body.len > limit) {
		http_fault(err, 413, "the body is larger than %zu bytes", limit);
		return blame(message, err);
	}
	if (message->chunked || message->body.len > 0)
		http_set_length(message);
	return 0;
}

void http_strip_hop(struct http_message *message)
{
	auto_strv struct strv names = { 0 };

	strv_split(&names,
		   "Close Connection Keep-Alive Proxy-Connection Proxy-Authenticate "
		   "Proxy-Authorization TE Trailer Transfer-Encoding Upgrade",
		   " ");
	for (size_t i = 0; i < message->header_count; i++)
		if (is_named(&message->headers[i], "Connection"))
			strv_split(&names, buf_str(&message->headers[i].value), ", \t");
	/* Without its length, a body would read as the next request. */
	strv_each(name, &names)
		if (strcasecmp(*name, "Content-Length") != 0 && strcasecmp(*name, "Host") != 0)
			http_unset(message, *name);
}

void http_write_head(struct buf *out, const struct http_message *message)
{
	if (is_reply(message))
		buf_addf(out, "HTTP/1.1 %03u %s\r\n", message->status, buf_str(&message->line));
	else
		buf_addf(out, "%s %s HTTP/1.1\r\n", message->method, buf_str(&message->line));
	for (size_t i = 0; i < message->header_count; i++)
		buf_addf(out, "%s: %s\r\n", buf_str(&message->headers[i].name),
			 buf_str(&message->headers[i].value));
	if (message->chunked)
		buf_add_str(out, "Transfer-Encoding: chunked\r\n");
	if (message->websocket)
		buf_add_str(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (!message->keep_alive)
		buf_add_str(out, "Connection: close\r\n");
	buf_add_str(out, "\r\n");
}

int http_parse_url(const char *url, struct host *host, unsigned int *port, char **path,
		   struct err *err)
{
	static const char scheme[] = "http://";
	auto_free char *authority = NULL;

	if (strncasecmp(url, scheme, strlen(scheme)) != 0) {
		http_fault(err, 400, "this is a proxy: it takes http:// URLs, CONNECT and SOCKS5");
		return err_remedy(err, "use a client that opens a tunnel with CONNECT for HTTPS");
	}
	url += strlen(scheme);
	authority = xstrndup(url, strcspn(url, "/?#"));
	url += strlen(authority);
	*port = 80;
	if (strchr(authority, '@'))
		return http_fault(err, 400, "a URL sent to a proxy must not name a user");
	if (host_parse_port(host, port, authority, err) < 0) {
		err->status = 400;
		return -1;
	}
	*path = xasprintf("%s%.*s", url[0] == '/' ? "" : "/", (int)strcspn(url, "#"), url);
	return 0;
}

void http_write_error(struct buf *out, const struct err *err)
{
	auto_buf struct buf cause = { 0 };
	auto_buf struct buf remedy = { 0 };
	auto_buf struct buf body = { 0 };

	text_escape(&cause, err->cause);
	text_escape(&remedy, err->remedy);
	buf_addf(&body, "sjail: %s\n", buf_str(&cause));
	/* After a failed CONNECT most clients show the status line at best, so it says it all. */
	buf_addf(out, "HTTP/1.1 %d sjail: %s", err->status ? err->status : 502, buf_str(&cause));
	if (remedy.len > 0) {
		buf_addf(&body, "  fix: %s\n", remedy.data);
		buf_addf(out, "; fix: %s", remedy.data);
	}
	if (err->status == 407)
		buf_add_str(out, "\r\nProxy-Authenticate: Basic realm=\"sjail\"");
	buf_addf(out,
		 "\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
		 "Connection: close\r\n\r\n%s",
		 body.len, buf_str(&body));
}
