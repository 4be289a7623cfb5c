/* The grammar of hosts and addresses, and the classes of addresses. */
#include "policy/hostaddr.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

#define LABEL_LENGTH_MAX 63

/* The first block that holds an address gives its class. */
static const struct block {
	struct address base;
	unsigned int prefix;
	enum address_class class;
} blocks[] = {
	{ { AF_INET, { 0 } }, 8, ADDRESS_UNUSABLE },
	{ { AF_INET, { 10 } }, 8, ADDRESS_PRIVATE },
	{ { AF_INET, { 100, 64 } }, 10, ADDRESS_PRIVATE },
	{ { AF_INET, { 127 } }, 8, ADDRESS_LOOPBACK },
	{ { AF_INET, { 169, 254 } }, 16, ADDRESS_LINK_LOCAL },
	{ { AF_INET, { 172, 16 } }, 12, ADDRESS_PRIVATE },
	{ { AF_INET, { 192, 0, 0 } }, 24, ADDRESS_PRIVATE },
	{ { AF_INET, { 192, 168 } }, 16, ADDRESS_PRIVATE },
	{ { AF_INET, { 198, 18 } }, 15, ADDRESS_PRIVATE },
	{ { AF_INET, { 224 } }, 4, ADDRESS_UNUSABLE },
	{ { AF_INET, { 255, 255, 255, 255 } }, 32, ADDRESS_UNUSABLE },
	{ { AF_INET, { 240 } }, 4, ADDRESS_PRIVATE },
	{ { AF_INET, { 0 } }, 0, ADDRESS_PUBLIC },
	{ { AF_INET6, { [15] = 1 } }, 128, ADDRESS_LOOPBACK },
	{ { AF_INET6, { 0, 0x64, 0xff, 0x9b, 0, 1 } }, 48, ADDRESS_PRIVATE }, /* a site's NAT64 */
	{ { AF_INET6, { 0x20, 0x01, 0, 0 } }, 32, ADDRESS_UNUSABLE },	      /* Teredo */
	{ { AF_INET6, { 0x20 } }, 3, ADDRESS_PUBLIC },
	{ { AF_INET6, { 0xfc } }, 7, ADDRESS_PRIVATE },
	{ { AF_INET6, { 0xfe, 0x80 } }, 10, ADDRESS_LINK_LOCAL },
	{ { AF_INET6, { 0xfe, 0xc0 } }, 10, ADDRESS_PRIVATE },
};

static const struct block no_block = { .class = ADDRESS_UNUSABLE };

unsigned int address_bits(const struct address *address)
{
	return address->family == AF_INET ? 32 : 128;
}

bool address_in_range(const struct address *address, const struct address *base,
		      unsigned int prefix)
{
	unsigned int whole = prefix / 8, rest = prefix % 8;

	if (address->family != base->family || memcmp(address->bytes, base->bytes, whole) != 0)
		return false;
	return rest == 0 || (address->bytes[whole] ^ base->bytes[whole]) >> (8 - rest) == 0;
}

static struct address ipv4_at(const unsigned char *bytes)
{
	struct address address = { .family = AF_INET };

	memcpy(address.bytes, bytes, 4);
	return address;
}

struct address address_unwrapped(const struct address *address)
{
	static const struct address nat64 = { AF_INET6, { 0, 0x64, 0xff, 0x9b } };
	static const struct address six_to_four = { AF_INET6, { 0x20, 0x02 } };

	if (address_in_range(address, &nat64, 96))
		return ipv4_at(address->bytes + 12);
	if (address_in_range(address, &six_to_four, 16))
		return ipv4_at(address->bytes + 2);
	return *address;
}

static void fold_mapped(struct address *address)
{
	static const struct address mapped = { AF_INET6, { [10] = 0xff, 0xff } };

	if (address_in_range(address, &mapped, 96))
		*address = ipv4_at(address->bytes + 12);
}

static const struct block *block_of(const struct address *address)
{
	struct address plain = address_unwrapped(address);

	for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
		if (address_in_range(&plain, &blocks[i].base, blocks[i].prefix))
			return &blocks[i];
	return &no_block;
}

enum address_class address_classify(const struct address *address)
{
	return block_of(address)->class;
}

unsigned int address_block_prefix(const struct address *address)
{
	const struct block *block = block_of(address);

	if (block->class == ADDRESS_PUBLIC || block->base.family != address->family)
		return address_bits(address);
	return block->prefix;
}

const char *address_class_name(enum address_class class)
{
	static const char *const names[] = {
		[ADDRESS_PUBLIC] = "public",	 [ADDRESS_LOOPBACK] = "loopback",
		[ADDRESS_PRIVATE] = "private",	 [ADDRESS_LINK_LOCAL] = "link-local",
		[ADDRESS_UNUSABLE] = "unusable",
	};

	return names[class];
}

bool address_parse(struct address *address, const char *text)
{
	*address = (struct address){ .family = strchr(text, ':') ? AF_INET6 : AF_INET };
	if (inet_pton(address->family, text, address->bytes) != 1)
		return false;
	fold_mapped(address);
	return true;
}

bool address_from_socket(struct address *address, unsigned int *port, const struct sockaddr *socket)
{
	const struct sockaddr_in6 *six = (const void *)socket;
	const struct sockaddr_in *four = (const void *)socket;

	*address = (struct address){ .family = socket->sa_family };
	if (socket->sa_family == AF_INET) {
		memcpy(address->bytes, &four->sin_addr, 4);
		*port = ntohs(four->sin_port);
		return true;
	}
	if (socket->sa_family != AF_INET6)
		return false;
	memcpy(address->bytes, &six->sin6_addr, 16);
	*port = ntohs(six->sin6_port);
	fold_mapped(address);
	return true;
}

socklen_t address_to_socket(const struct address *address, unsigned int port,
			    struct sockaddr_storage *socket)
{
	struct sockaddr_in6 *six = (void *)socket;
	struct sockaddr_in *four = (void *)socket;

	memset(socket, 0, sizeof(*socket));
	socket->ss_family = (sa_family_t)address->family;
	if (address->family == AF_INET) {
		memcpy(&four->sin_addr, address->bytes, 4);
		four->sin_port = htons((uint16_t)port);
		return sizeof(*four);
	}
	memcpy(&six->sin6_addr, address->bytes, 16);
	six->sin6_port = htons((uint16_t)port);
	return sizeof(*six);
}

void address_format(const struct address *address, char text[INET6_ADDRSTRLEN])
{
	if (!inet_ntop(address->family, address->bytes, text, INET6_ADDRSTRLEN))
		text[0] = '\0';
}

bool address_equal(const struct address *a, const struct address *b)
{
	return address_in_range(a, b, address_bits(b));
}

/* Resolvers read 127.1, 2130706433 and 0x7f.1 as addresses, so no name may end like one. */
static bool label_is_number(const char *label)
{
	if (starts_with(label, "0x"))
		return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
	return label[strspn(label, "0123456789")] == '\0';
}

static bool name_is_valid(const char *name)
{
	for (;;) {
		size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");

		if (len == 0 || len > LABEL_LENGTH_MAX || name[0] == '-' || name[len - 1] == '-')
			return false;
		if (name[len] != '.')
			return name[len] == '\0' && !label_is_number(name);
		name += len + 1;
	}
}

int host_parse(struct host *host, const char *text, size_t len, struct err *err)
{
	bool rooted = len > 0 && text[len - 1] == '.';

	*host = (struct host){ 0 };
	len -= rooted;
	if (len == 0 || len > HOST_NAME_LENGTH_MAX || memchr(text, '\0', len))
		return err_set(err, "a host name must have 1 to %d characters, and no NUL",
			       HOST_NAME_LENGTH_MAX);
	for (size_t i = 0; i < len; i++)
		host->name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 32 : text[i]);
	if (!rooted && address_parse(&host->address, host->name)) {
		host->is_address = true;
		address_format(&host->address, host->name);
		return 0;
	}
	if (name_is_valid(host->name))
		return 0;
	err_set(err, "'%s' is neither a host name nor an address", host->name);
	return err_remedy(err, "write it as example.org or 192.0.2.7, with no scheme or path");
}

int host_split(const char *text, char **host, const char **port, struct err *err)
{
	const char *colon = strchr(text, ':');

	if (text[0] == '[') {
		const char *close = strchr(text, ']');

		if (!close || !colon || colon > close || (close[1] != '\0' && close[1] != ':')) {
			err_set(err, "'%.300s' is not of the form [IPV6]:PORT", text);
			return -1;
		}
		*host = xstrndup(text + 1, (size_t)(close - text - 1));
		*port = close[1] ? close + 2 : NULL;
	} else if (colon && !strchr(colon + 1, ':')) {
		*host = xstrndup(text, (size_t)(colon - text));
		*port = colon + 1;
	} else {
		*host = xstrdup(text);
		*port = NULL;
	}
	return 0;
}

int host_parse_port(struct host *host, unsigned int *port, const char *text, struct err *err)
{
	auto_free char *name = NULL;
	const char *digits = NULL;
	unsigned long long value;

	if (host_split(text, &name, &digits, err) < 0 ||
	    host_parse(host, name, strlen(name), err) < 0)
		return -1;
	if (!digits)
		return 0;
	if (!text_to_uint(digits, PORT_MAX, &value) || value == 0)
		return err_set(err, "'%.40s' is not a port from 1 to %d", digits, PORT_MAX);
	*port = (unsigned int)value;
	return 0;
}

char *host_format(const struct host *host, unsigned int port)
{
	if (port == 0)
		return xasprintf("%s", host->name);
	if (strchr(host->name, ':'))
		return xasprintf("[%s]:%u", host->name, port);
	return xasprintf("%s:%u", host->name, port);
}
