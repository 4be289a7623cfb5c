/* The framing here is that of PMIx 2.1 to 6.1 over TCP, on a 64-bit host. */
#include "fence/pmix_screen.h"

#include <arpa/inet.h>

#include "base/mem.h"
#include "base/text.h"

#define TAG_OFFSET 4
#define LENGTH_OFFSET 8
#define FIRST_REQUEST_TAG 100 /* lower ones go to other handlers, and carry no command */
#define PLAIN_CLIENT 0	      /* not a tool or a launcher */
#define UNTYPED_BUFFERS 1

/* Each message starts with the count 1, then the command's byte. Index 0 is not an encoding. */
static const struct encoding {
	const char *const *names;
	unsigned char count[4];
	uint32_t count_len;
} encodings[] = {
	{ 0 },
	{ (const char *const[]){ "v21", "v3", NULL }, { 0, 0, 0, 1 }, 4 },
	{ (const char *const[]){ "v4", "v41", "v51", "v61", NULL }, { 2 }, 1 },
};

/* These touch only the server's own record of the job. */
static const unsigned char allowed_commands[] = {
	0,  1,	2,  3, 4, 5, /* job data, abort, commit, fence, get, finalize */
	6,  7,	8,	     /* publish, lookup, unpublish */
	10, 11,		     /* connect, disconnect */
	12, 13, 14,	     /* notify, register and deregister events */
	15,		     /* query */
	24, 28,		     /* construct and destruct a group */
	33, 37, 38,	     /* refresh the cache, resolve peers and nodes */
};

struct reader {
	const char *at;
	size_t left;
	bool broken;
};

static const char *take_bytes(struct reader *reader, size_t len)
{
	const char *start = reader->at;

	reader->broken = reader->broken || len > reader->left;
	if (reader->broken)
		return "\0\0\0";
	reader->at += len;
	reader->left -= len;
	return start;
}

static const char *take_text(struct reader *reader)
{
	return take_bytes(reader, strnlen(reader->at, reader->left) + 1);
}

static uint32_t word_at(const void *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Returns the encoding that the greeting asks for, or 0. */
static int read_greeting(const struct buf *greeting)
{
	/* Another security module could add an exchange of its own. */
	static const char *const securities[] = { "native", "none", "munge", NULL };
	/* From a client of 2.0 the server takes no word on the encoding. */
	static const char *const versions[] = { "2.[12].*", "[3-9].*", NULL };
	struct reader reader = { buf_str(greeting), greeting->len, false };
	bool known = text_matches(take_text(&reader), securities);
	const char *name;

	take_bytes(&reader, ntohl(word_at(take_bytes(&reader, 4)))); /* the credential */
	known &= *take_bytes(&reader, 1) == PLAIN_CLIENT;
	take_text(&reader);	/* the job */
	take_bytes(&reader, 4); /* the rank */
	known &= text_matches(take_text(&reader), versions);
	name = take_text(&reader);
	known &= *take_bytes(&reader, 1) == UNTYPED_BUFFERS;
	take_text(&reader); /* the data stores */
	for (size_t i = 1; known && !reader.broken && i < ARRAY_LEN(encodings); i++)
		if (text_matches(name, encodings[i].names))
			return (int)i;
	return 0;
}

static int finish_greeting(struct pmix_screen *screen, struct err *err)
{
	int encoding = read_greeting(&screen->greeting), agreed = 0;

	buf_free(&screen->greeting);
	if (!encoding)
		return err_set(err, "it is not a client of PMIx 2.1 or later, or is a debug build");
	if (!atomic_compare_exchange_strong(screen->server_encoding, &agreed, encoding) &&
	    agreed != encoding)
		return err_set(err, "another client in this step speaks another version of PMIx");
	screen->encoding = encoding;
	return 0;
}

static int finish_header(struct pmix_screen *screen, struct err *err)
{
	uint32_t len = word_at(screen->header + LENGTH_OFFSET);

	screen->body_seen = 0;
	/* The greeting's header alone is in the host's byte order. */
	screen->body_len = screen->encoding ? ntohl(len) : len;
	if (!screen->encoding && (!len || len > PMIX_GREETING_MAX))
		return err_set(err, "its greeting is empty, or longer than %d bytes",
			       PMIX_GREETING_MAX);
	if (screen->encoding && (screen->body_len <= encodings[screen->encoding].count_len ||
				 ntohl(word_at(screen->header + TAG_OFFSET)) < FIRST_REQUEST_TAG))
		return err_set(err, "it sent a message that is not a request");
	return 0;
}

/* @data is the next part of one message's body. */
static int screen_request(const struct pmix_screen *screen, unsigned char *data, size_t len,
			  struct err *err)
{
	const struct encoding *encoding = &encodings[screen->encoding];

	for (size_t i = 0, at = screen->body_seen; i < len && at <= encoding->count_len;
	     i++, at++) {
		if (at < encoding->count_len && data[i] != encoding->count[at])
			return err_set(err, "it sent a request that does not start with a command");
		if (at == encoding->count_len &&
		    !memchr(allowed_commands, data[i], sizeof(allowed_commands)))
			data[i] = PMIX_NO_COMMAND;
	}
	return 0;
}

int pmix_screen(struct pmix_screen *screen, unsigned char *data, size_t len, struct err *err)
{
	for (size_t part; len; data += part, len -= part) {
		if (screen->header_len < PMIX_HEADER_BYTES) {
			part = 1;
			screen->header[screen->header_len++] = *data;
			if (screen->header_len == PMIX_HEADER_BYTES &&
			    finish_header(screen, err) < 0)
				return -1;
			continue;
		}
		part = screen->body_len - screen->body_seen;
		part = len < part ? len : part;
		if (!screen->encoding)
			buf_add(&screen->greeting, data, part);
		else if (screen_request(screen, data, part, err) < 0)
			return -1;
		screen->body_seen += (uint32_t)part;
		if (screen->body_seen < screen->body_len)
			continue;
		screen->header_len = 0;
		if (!screen->encoding && finish_greeting(screen, err) < 0)
			return -1;
	}
	return 0;
}

void pmix_screen_free(struct pmix_screen *screen)
{
	buf_free(&screen->greeting);
}
