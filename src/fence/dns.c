#include "fence/dns.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/time.h>

#include "base/fd.h"

#define HEADER_BYTES 12
#define LABEL_MAX 63
#define IDLE_SECONDS 30
#define TTL_SECONDS 5

enum {
	TYPE_A = 1,
	TYPE_AAAA = 28,
	CLASS_INTERNET = 1,
	FLAG_REPLY = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_AUTHORITY = 0x0400,
	FLAG_RECURSE = 0x0100,
	FLAG_CAN_RECURSE = 0x0080,
	NO_SUCH_NAME = 3,
	NAME_OF_QUESTION = 0xc000 | HEADER_BYTES,
};

static unsigned int get16(const unsigned char *bytes)
{
	return (unsigned int)bytes[0] << 8 | bytes[1];
}

static void put16(struct buf *out, size_t value)
{
	buf_add(out, (unsigned char[]){ (value >> 8) & 0xff, value & 0xff }, 2);
}

/* Returns where the question's name ends, or 0. */
static size_t read_name(struct buf *name, const unsigned char *query, size_t len)
{
	size_t at = HEADER_BYTES;

	while (at < len && query[at]) {
		size_t label = query[at++];

		if (label > LABEL_MAX || label > len - at)
			return 0;
		if (name->len)
			buf_add_char(name, '.');
		buf_add(name, query + at, label);
		at += label;
	}
	return at < len ? at + 1 : 0;
}

static bool is_repeat(const struct places *list, const struct place *place)
{
	for (const struct place *earlier = list->v; earlier < place; earlier++)
		if (address_equal(&earlier->address, &place->address))
			return true;
	return false;
}

static size_t put_records(struct buf *out, const struct places *found, unsigned int type)
{
	size_t count = 0;

	places_each(place, found)
	{
		bool short_address = place->address.family == AF_INET;

		if (count == DNS_ANSWERS_MAX || type != (short_address ? TYPE_A : TYPE_AAAA) ||
		    is_repeat(found, place))
			continue;
		put16(out, NAME_OF_QUESTION);
		put16(out, type);
		put16(out, CLASS_INTERNET);
		put16(out, 0);
		put16(out, TTL_SECONDS);
		put16(out, short_address ? 4 : 16);
		buf_add(out, place->address.bytes, short_address ? 4 : 16);
		count++;
	}
	return count;
}

bool dns_answer(struct buf *reply, const unsigned char *query, size_t len, dns_resolver *resolve,
		const void *context)
{
	auto_places struct places found = { 0 };
	auto_buf struct buf records = { 0 };
	auto_buf struct buf name = { 0 };
	size_t end = read_name(&name, query, len), count;
	struct err err = { 0 };
	struct host host;
	unsigned int type;

	if (!end || len - end < 4 || (get16(query + 2) & (FLAG_REPLY | FLAG_OPCODE)) ||
	    get16(query + 4) != 1)
		return false;
	type = get16(query + end);
	/* Whatever the type: host(1) asks for mail exchangers too, and the name must exist. */
	if (get16(query + end + 2) == CLASS_INTERNET &&
	    host_parse(&host, buf_str(&name), name.len, &err) == 0 && !host.is_address)
		resolve(context, host.name, &found);
	count = put_records(&records, &found, type);

	buf_add(reply, query, 2);
	put16(reply, FLAG_REPLY | FLAG_AUTHORITY | FLAG_CAN_RECURSE |
			     (get16(query + 2) & FLAG_RECURSE) | (found.n ? 0 : NO_SUCH_NAME));
	put16(reply, 1);
	put16(reply, count);
	put16(reply, 0);
	put16(reply, 0);
	buf_add(reply, query + HEADER_BYTES, end + 4 - HEADER_BYTES);
	buf_add(reply, buf_str(&records), records.len);
	return true;
}

void dns_serve(int socket, dns_resolver *resolve, const void *context)
{
	const struct timeval idle = { .tv_sec = IDLE_SECONDS };
	unsigned char query[DNS_QUERY_MAX];

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &idle, sizeof(idle));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &idle, sizeof(idle));
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while (recv(socket, query, 2, MSG_WAITALL) == 2) {
		auto_buf struct buf framed = { 0 };
		auto_buf struct buf reply = { 0 };
		size_t len = get16(query);

		if (len > sizeof(query) || recv(socket, query, len, MSG_WAITALL) != (ssize_t)len ||
		    !dns_answer(&reply, query, len, resolve, context))
			return;
		put16(&framed, reply.len);
		buf_add(&framed, reply.data, reply.len);
		if (send(socket, framed.data, framed.len, MSG_NOSIGNAL) != (ssize_t)framed.len)
			return;
	}
}
