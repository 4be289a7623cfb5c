/* Which node of the job a host name or an address means. */
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "inside/node_step.h"
#include "inside/ssh/ssh.h"

struct target {
	struct strv names; /* as given, its addresses, and their names */
	bool on_link;	   /* in the subnet of one of this host's interfaces */
};

static const unsigned char *address_bytes(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return (const unsigned char *)&((const struct sockaddr_in *)address)->sin_addr;
	return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static bool is_on_link(const struct sockaddr *address)
{
	size_t size =
		address->sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all) < 0)
		return false;
	for (const struct ifaddrs *own = all; own && !found; own = own->ifa_next) {
		found = own->ifa_addr && own->ifa_netmask &&
			own->ifa_addr->sa_family == address->sa_family;
		for (size_t i = 0; found && i < size; i++)
			found = !((address_bytes(address)[i] ^ address_bytes(own->ifa_addr)[i]) &
				  address_bytes(own->ifa_netmask)[i]);
	}
	freeifaddrs(all);
	return found;
}

static void resolve(struct target *target, const char *host)
{
	static const int forms[] = { NI_NUMERICHOST, NI_NAMEREQD };
	char name[NI_MAXHOST];
	struct addrinfo *all;

	strv_push(&target->names, host);
	if (getaddrinfo(host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &all) != 0)
		return;
	for (const struct addrinfo *one = all; one; one = one->ai_next) {
		target->on_link |= is_on_link(one->ai_addr);
		for (size_t i = 0; i < ARRAY_LEN(forms); i++)
			if (getnameinfo(one->ai_addr, one->ai_addrlen, name, sizeof(name), NULL, 0,
					forms[i]) == 0)
				strv_push(&target->names, name);
	}
	freeaddrinfo(all);
}

/* Slurm does not know a node's other interfaces, so only their customary names tell. */
static bool is_variant(const char *name, const char *node)
{
	static const char *const endings[] = { "",	"-ib*",	 "ib",	   "ib[0-9]", "i",
					       "-opa*", "-hsn*", "-roce*", "-eth*",   NULL };
	auto_free char *label = xstrndup(name, strcspn(name, "."));
	size_t length = strcspn(node, ".");

	/* The first number of an address is no name. */
	return label[strspn(label, "0123456789")] && strncasecmp(label, node, length) == 0 &&
	       text_matches(label + length, endings);
}

static bool shares_address(const struct target *target, const char *node)
{
	struct target other = { 0 };
	bool shared = false;

	resolve(&other, node);
	strv_each(name, &other.names)
		shared |= strv_has(&target->names, *name);
	strv_free(&other.names);
	return shared;
}

/* A like name is not enough: node1.example.org may be a stranger. */
static bool means(const struct target *target, const char *node)
{
	strv_each(name, &target->names)
		if (strcasecmp(*name, node) == 0 ||
		    (is_variant(*name, node) && (target->on_link || shares_address(target, node))))
			return true;
	return false;
}

/* Goes through the words that scontrol prints; in a record, the node's name comes first. */
static char *search(const struct target *target, char *const *question, bool records)
{
	static const char *const keys[] = { "NodeName=*", "NodeAddr=*", "NodeHostName=*", NULL };
	auto_strv struct strv words = { 0 };
	auto_buf struct buf answer = { 0 };
	const char *node = NULL;

	node_step_ask(question, &answer);
	strv_split(&words, buf_str(&answer), " \n");
	strv_each(word, &words) {
		const char *name = *word;

		if (records && !text_matches(name, keys))
			continue;
		name += records ? strcspn(name, "=") + 1 : 0;
		if (!records || starts_with(*word, "NodeName="))
			node = name;
		if (means(target, name))
			return xstrdup(node);
	}
	return NULL;
}

char *ssh_find_node(const char *host, const char *nodelist)
{
	auto_free char *list = xstrdup(nodelist);
	char *const names[] = { "scontrol", "show", "hostnames", list, NULL };
	char *const records[] = { "scontrol", "show", "node", list, NULL };
	struct target target = { 0 };
	char *node;

	resolve(&target, host);
	/* Only the second question is put to slurmctld. */
	node = search(&target, names, false);
	if (!node)
		node = search(&target, records, true);
	strv_free(&target.names);
	return node;
}
