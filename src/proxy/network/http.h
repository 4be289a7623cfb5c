/*
 * HTTP/1.x messages, read through parser.h and written afresh: no byte of a head or of chunk
 * framing is passed on as it came. On a fault, err->status is the HTTP status to answer with.
 */
#pragma once

#include "policy/hostrule.h"
#include "proxy/http_text.h"
#include "proxy/network/parser.h"
#include "proxy/network/stream.h"

struct http_header {
	struct buf name, value;
};

struct http_message {
	http_parser parser;
	const char *method; /* of a request; for a reply, of the request that it answers */
	unsigned int status;
	struct buf line; /* a request's target, or a reply's reason */
	struct http_header *headers;
	size_t header_count;
	struct buf body;	   /* decoded, and not yet taken by the caller */
	unsigned long long length; /* as Content-Length states it, or 0 */
	bool head_done, done;
	bool old_version; /* HTTP/1.0 */
	bool keep_alive, chunked;
	bool websocket; /* it asks for, or agrees to, that upgrade */

	size_t head_bytes;
	bool in_value;
	struct err *err; /* while parsing; a callback that fills it sets this to NULL */
};

void http_start_request(struct http_message *message);
void http_start_reply(struct http_message *message, const char *method);
void http_free(struct http_message *message);
#define auto_http __attribute__((cleanup(http_free)))

/* Consumes from @in up to the end of the message. */
int http_feed(struct http_message *message, struct buf *in, struct err *err);
/* Tells of the end of the stream; fails unless that completes the message. */
int http_feed_end(struct http_message *message, struct err *err);
int http_read_head(struct http_message *message, struct stream *from, long long deadline,
		   struct err *err);
/* Reads the rest of the body, up to @limit, and restates its framing as a Content-Length. */
int http_read_body(struct http_message *message, struct stream *from, size_t limit,
		   struct err *err);

/* The first header of that name, or NULL. */
const char *http_get(const struct http_message *message, const char *name);
size_t http_count(const struct http_message *message, const char *name);
/* Replaces every header of that name. */
void http_set(struct http_message *message, const char *name, const char *value);
void http_unset(struct http_message *message, const char *name);
/* Makes message->body the whole body. */
void http_set_length(struct http_message *message);
/* Drops the headers that concern only one connection. */
void http_strip_hop(struct http_message *message);
/* Appends the head, with Transfer-Encoding and Connection as @message's flags say. */
void http_write_head(struct buf *out, const struct http_message *message);

/* Splits http://HOST[:PORT]/PATH. The caller frees *@path, which keeps the query. */
int http_parse_url(const char *url, struct host *host, unsigned int *port, char **path,
		   struct err *err);

/* Appends the proxy's own reply for @err. */
void http_write_error(struct buf *out, const struct err *err);
