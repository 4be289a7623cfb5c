#include "proxy/network/hello.h"

#include "base/buf.h"
#include "proxy/limits.h"

enum {
	RECORD_FIRST_TYPE = 20,
	RECORD_HANDSHAKE = 22,
	RECORD_LAST_TYPE = 24,
	RECORD_MAJOR_VERSION = 3,
	HANDSHAKE_CLIENT_HELLO = 1,
	EXTENSION_SERVER_NAME = 0,
	NAME_TYPE_HOST = 0,
};

/* A read past the end sets @overrun, and gives nothing from then on. */
struct span {
	const unsigned char *at;
	size_t len;
	bool overrun;
};

static struct span take(struct span *span, size_t len)
{
	struct span part = { .at = span->at, .len = len };

	if (span->overrun || len > span->len) {
		*span = (struct span){ .at = span->at, .overrun = true };
		return *span;
	}
	span->at += len;
	span->len -= len;
	return part;
}

static size_t take_number(struct span *span, size_t width)
{
	struct span digits = take(span, width);
	size_t value = 0;

	for (size_t i = 0; i < digits.len; i++)
		value = value << 8 | digits.at[i];
	return value;
}

static struct span take_vector(struct span *span, size_t width)
{
	return take(span, take_number(span, width));
}

/* With two names, a server might believe the one that was not checked. */
static bool parse_only_name(struct span extension, struct host *name)
{
	struct span list = take_vector(&extension, 2);
	size_t type = take_number(&list, 1);
	struct span text = take_vector(&list, 2);
	struct err ignored;

	return !text.overrun && extension.len == 0 && list.len == 0 && type == NAME_TYPE_HOST &&
	       host_parse(name, (const char *)text.at, text.len, &ignored) == 0;
}

static enum hello_kind parse_body(struct span body, struct host *name)
{
	enum hello_kind kind = HELLO_NAMELESS;
	struct span extensions;

	take(&body, 2 + 32);   /* version and random */
	take_vector(&body, 1); /* session */
	take_vector(&body, 2); /* ciphers */
	take_vector(&body, 1); /* compression */
	if (!body.overrun && body.len == 0)
		return HELLO_NAMELESS;
	extensions = take_vector(&body, 2);
	if (body.overrun || body.len > 0)
		return HELLO_MALFORMED;
	while (extensions.len > 0) {
		size_t type = take_number(&extensions, 2);
		struct span extension = take_vector(&extensions, 2);

		if (extension.overrun)
			return HELLO_MALFORMED;
		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (kind == HELLO_NAMED || !parse_only_name(extension, name))
			return HELLO_MALFORMED;
		kind = HELLO_NAMED;
	}
	return kind;
}

/* A hello may be split over any number of records. */
static enum hello_kind parse_records(struct span input, struct host *name)
{
	auto_buf struct buf joined = { 0 };

	for (;;) {
		size_t type = take_number(&input, 1);
		struct span record, message, body;

		/* Some servers skip a record of another type, and take the hello behind it. */
		if (!input.overrun && type != RECORD_HANDSHAKE)
			return HELLO_MALFORMED;
		take(&input, 2);
		record = take_vector(&input, 2);
		if (record.overrun)
			return HELLO_INCOMPLETE;
		if (record.len == 0)
			return HELLO_MALFORMED;
		buf_add(&joined, record.at, record.len);
		message = (struct span){ .at = (unsigned char *)joined.data, .len = joined.len };
		if (take_number(&message, 1) != HANDSHAKE_CLIENT_HELLO)
			return HELLO_MALFORMED;
		body = take_vector(&message, 3);
		if (!body.overrun)
			return message.len == 0 ? parse_body(body, name) : HELLO_MALFORMED;
	}
}

enum hello_kind hello_parse(const void *data, size_t len, unsigned int port, struct host *name)
{
	struct span input = { .at = data, .len = len < HELLO_BYTES_MAX ? len : HELLO_BYTES_MAX };
	enum hello_kind kind;

	if (len > 0 && (input.at[0] < RECORD_FIRST_TYPE || input.at[0] > RECORD_LAST_TYPE))
		return HELLO_NOT_TLS;
	if (len < 2)
		return HELLO_INCOMPLETE;
	/* Other protocols can start with such a byte; some HTTPS servers ignore the version. */
	if (input.at[1] != RECORD_MAJOR_VERSION && port != 443)
		return HELLO_NOT_TLS;
	kind = parse_records(input, name);
	return kind == HELLO_INCOMPLETE && len >= HELLO_BYTES_MAX ? HELLO_MALFORMED : kind;
}
