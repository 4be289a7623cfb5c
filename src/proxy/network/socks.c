#include "proxy/network/socks.h"

#include <string.h>

#include "base/fd.h"
#include "proxy/limits.h"
#include "proxy/password.h"

enum {
	METHOD_NONE = 0,
	METHOD_PASSWORD = 2,
	METHOD_REFUSED = 0xff,
	PASSWORD_VERSION = 1,
	COMMAND_CONNECT = 1,
	TYPE_IPV4 = 1,
	TYPE_NAME = 3,
	TYPE_IPV6 = 4,
};

enum socks_reply {
	REPLY_SUCCESS,
	REPLY_FAILURE,
	REPLY_NOT_ALLOWED,
	REPLY_NETWORK_UNREACHABLE,
	REPLY_HOST_UNREACHABLE,
	REPLY_REFUSED,
	REPLY_TIMED_OUT,
	REPLY_BAD_COMMAND,
	REPLY_BAD_TYPE,
};

struct reader {
	struct stream *client;
	long long deadline;
	bool broken; /* once set, every read gives zeros */
};

struct field {
	unsigned char bytes[255];
	size_t len;
};

static struct field read_bytes(struct reader *reader, unsigned char len)
{
	struct field field = { .len = len };
	struct buf *in = &reader->client->in;

	while (!reader->broken && in->len < len)
		reader->broken = stream_await(reader->client, reader->deadline) < 0;
	if (!reader->broken) {
		memcpy(field.bytes, buf_str(in), len);
		buf_consume(in, len);
	}
	return field;
}

static unsigned char read_byte(struct reader *reader)
{
	return read_bytes(reader, 1).bytes[0];
}

static struct field read_counted(struct reader *reader)
{
	return read_bytes(reader, read_byte(reader));
}

static int send_pair(struct reader *reader, unsigned char version, unsigned char value)
{
	const unsigned char pair[] = { version, value };

	return stream_send(reader->client, pair, sizeof(pair));
}

static int send_reply(struct stream *client, enum socks_reply code)
{
	const unsigned char reply[10] = { SOCKS_VERSION, code, 0, TYPE_IPV4 };

	return stream_send(client, reply, sizeof(reply));
}

static int check_password(struct reader *reader, const char *digest, struct err *err)
{
	bool good = read_byte(reader) == PASSWORD_VERSION;
	struct field password;

	read_counted(reader); /* any user name will do */
	password = read_counted(reader);
	if (digest)
		good &= password_matches(digest, password.bytes, password.len);
	if (send_pair(reader, PASSWORD_VERSION, !good) < 0 || !good)
		return err_set(err, "the SOCKS password is wrong");
	return 0;
}

static int greet(struct reader *reader, const char *digest, struct err *err)
{
	unsigned char version = read_byte(reader), method = METHOD_REFUSED;
	struct field methods = read_counted(reader);

	if (reader->broken || version != SOCKS_VERSION)
		return err_set(err, "the SOCKS greeting is malformed");
	if (!digest && memchr(methods.bytes, METHOD_NONE, methods.len))
		method = METHOD_NONE;
	else if (memchr(methods.bytes, METHOD_PASSWORD, methods.len))
		method = METHOD_PASSWORD;
	if (send_pair(reader, SOCKS_VERSION, method) < 0 || method == METHOD_REFUSED)
		return err_set(err, "the SOCKS client offers no usable way to log in");
	return method == METHOD_PASSWORD ? check_password(reader, digest, err) : 0;
}

static struct field read_address(struct reader *reader, int family)
{
	struct field raw = read_bytes(reader, family == AF_INET ? 4 : 16), text = { 0 };
	struct address address = { .family = family };

	memcpy(address.bytes, raw.bytes, raw.len);
	address_format(&address, (char *)text.bytes);
	text.len = strlen((char *)text.bytes);
	return text;
}

int socks_accept(struct stream *client, const char *digest, struct host *host, unsigned int *port,
		 struct err *err)
{
	struct reader reader = { .client = client, .deadline = clock_ms() + HANDSHAKE_MS };
	struct field head, name, number;

	if (greet(&reader, digest, err) < 0)
		return -1;
	head = read_bytes(&reader, 4);
	if (head.bytes[3] == TYPE_NAME) {
		name = read_counted(&reader);
	} else if (head.bytes[3] == TYPE_IPV4 || head.bytes[3] == TYPE_IPV6) {
		name = read_address(&reader, head.bytes[3] == TYPE_IPV4 ? AF_INET : AF_INET6);
	} else {
		send_reply(client, REPLY_BAD_TYPE);
		return err_set(err, "the SOCKS request has no known type of address");
	}
	number = read_bytes(&reader, 2);
	*port = (unsigned int)number.bytes[0] << 8 | number.bytes[1];
	if (head.bytes[1] != COMMAND_CONNECT) {
		send_reply(client, REPLY_BAD_COMMAND);
		return err_set(err, "SOCKS can only connect: it cannot listen, or send UDP");
	}
	if (reader.broken || head.bytes[0] != SOCKS_VERSION || *port == 0)
		err_set(err, "the SOCKS request is malformed");
	else if (host_parse(host, (const char *)name.bytes, name.len, err) == 0)
		return 0;
	send_reply(client, REPLY_FAILURE);
	return -1;
}

int socks_answer(struct stream *client, const struct err *fault)
{
	if (!fault)
		return send_reply(client, REPLY_SUCCESS);
	if (fault->status == 403)
		return send_reply(client, REPLY_NOT_ALLOWED);
	switch (fault->errnum) {
	case ECONNREFUSED:
		return send_reply(client, REPLY_REFUSED);
	case ENETUNREACH:
		return send_reply(client, REPLY_NETWORK_UNREACHABLE);
	case ETIMEDOUT:
		return send_reply(client, REPLY_TIMED_OUT);
	default:
		return send_reply(client, REPLY_HOST_UNREACHABLE);
	}
}
