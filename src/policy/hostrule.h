/*
 * Hosts, addresses and the rules of network.allow, deny and direct. Nothing here resolves a name.
 *
 *   example.org   *.example.org   *   192.0.2.7   192.0.2.0/24   2001:db8::1   2001:db8::/32
 *
 * Each may end in :PORT or :LOW-HIGH; an IPv6 address or range then goes in brackets. A rule that
 * allows may go on, after a space, with a limit: see request_limit.h.
 */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "policy/policy.h"
#include "policy/request_limit.h"

#define HOST_NAME_LENGTH_MAX 253
#define PORT_MAX 65535

/* An IPv4-mapped IPv6 address is always held as IPv4. */
struct address {
	int family;
	unsigned char bytes[16];
};

enum address_class {
	ADDRESS_PUBLIC,
	ADDRESS_LOOPBACK,
	ADDRESS_PRIVATE,
	ADDRESS_LINK_LOCAL,
	ADDRESS_UNUSABLE, /* unspecified, multicast, broadcast or reserved: no rule opens it */
};

struct host {
	char name[HOST_NAME_LENGTH_MAX + 1]; /* lower case with no final dot, or the address */
	bool is_address;
	struct address address;
};

bool address_parse(struct address *address, const char *text);
/* False unless @socket is AF_INET or AF_INET6. The caller vouches for its length. */
bool address_from_socket(struct address *address, unsigned int *port,
			 const struct sockaddr *socket);
socklen_t address_to_socket(const struct address *address, unsigned int port,
			    struct sockaddr_storage *socket);
void address_format(const struct address *address, char text[INET6_ADDRSTRLEN]);
bool address_equal(const struct address *a, const struct address *b);
enum address_class address_classify(const struct address *address);
/* "public", "loopback", "private", "link-local" or "unusable". */
const char *address_class_name(enum address_class class);

/* Parses @len bytes as a name or a bare address. Refuses every other spelling of a number. */
int host_parse(struct host *host, const char *text, size_t len, struct err *err);
/* Parses HOST, HOST:PORT or [IPV6]:PORT. Leaves *@port alone if there is none. */
int host_parse_port(struct host *host, unsigned int *port, const char *text, struct err *err);
/* HOST:PORT, with brackets for IPv6; only HOST if @port is 0. The caller frees it. */
char *host_format(const struct host *host, unsigned int port) __attribute__((returns_nonnull));

enum hostrule_kind {
	HOSTRULE_ANY,
	HOSTRULE_NAME,
	HOSTRULE_SUFFIX, /* the names beneath host.name, at any depth, but not that name */
	HOSTRULE_RANGE,	 /* host.address and @prefix; a single address has all its bits */
};

struct hostrule {
	enum hostrule_kind kind;
	struct host host;
	unsigned int prefix;
	unsigned int port_low, port_high; /* 1 and PORT_MAX if the rule names none */
	const char *limit;		  /* points into the rule's text, or is NULL */
};

/* Refuses a rule with a limit, so that no caller can overlook one. */
int hostrule_parse(struct hostrule *rule, const char *text, struct err *err);
/* These two are for network.allow and grants, whose rules may have a limit. */
int hostrule_parse_allow(struct hostrule *rule, const char *text, struct err *err);
int hostrule_check_allow(const char *text, struct err *err);
bool hostrule_any_limit(const struct rules *list);
/* Fails if network.direct opens a host that a rule names with a limit. */
int hostrule_check_limits_hold(const struct policy *policy, struct err *err);
/* For config: is @text a rule? */
int hostrule_check(const char *text, struct err *err);
/* For network.direct: is @text one host with one port? */
int hostrule_check_direct(const char *text, struct err *err);
/* Does @rule match @host as it is spelled? Port 0 stands for every port. */
bool hostrule_matches(const struct hostrule *rule, const struct host *host, unsigned int port);
/* Does the rule @outer match all that the rule @inner does? False if either is malformed. */
bool hostrule_covers(const char *outer, const char *inner);
/* The first of @list that covers the rule @inner, or NULL. For ceilings. */
const struct rule *hostrule_find_cover(const struct rules *list, const char *inner);

enum verdict_kind {
	VERDICT_ALLOWED,      /* by @rule */
	VERDICT_UNLISTED,     /* no rule allows it */
	VERDICT_DENIED,	      /* by @rule, of network.deny */
	VERDICT_CEILING,      /* the site's enforce.network.allow leaves it out */
	VERDICT_MAIL_PORT,    /* closed whatever the rules say */
	VERDICT_SLURM_PORT,   /* likewise */
	VERDICT_NEEDS_NAMING, /* not public, and no rule names that host or range */
	VERDICT_UNUSABLE,
	VERDICT_LIMITED,	 /* @rule allows only certain requests, and this is not one */
	VERDICT_CEILING_LIMITED, /* likewise, and @rule is of enforce.network.allow */
	/* Only from logins_decide(): a login port of the cluster, or of what may belong to it. */
	VERDICT_CLUSTER_LOGIN,
	VERDICT_NEIGHBOUR_LOGIN,
	VERDICT_CLUSTER_UNKNOWN,
};

struct verdict {
	enum verdict_kind kind;
	const struct rule *rule; /* points into the policy or the grants, or is NULL */
};

struct destination {
	const struct host *host;
	unsigned int port; /* 0 asks about the host as such: port 443 */
	/* What the name resolved to. With NULL, the verdict says whether to resolve it at all. */
	const struct address *resolved;
	bool own_address;		/* it is one of this machine's, so never public */
	const struct rules *grants;	/* beside network.allow; may be NULL */
	const struct strv *slurm_ports; /* "N" or "N-M", beside Slurm's defaults; may be NULL */
	/* A rule with a limit counts only if each request is checked, and then if it permits it. */
	bool checks_requests;
	const struct limited_request *request; /* NULL while there is none yet */
};

/* What @policy says of @asked. The hosts of network.direct count as allowed. */
struct verdict hostrule_decide(const struct policy *policy, const struct destination *asked);
/* A rule for @to, with the limit that the site's ceiling demands, if any. The caller frees it. */
char *hostrule_suggest(const struct policy *policy, const struct destination *to)
	__attribute__((returns_nonnull));
bool verdict_is_limited(struct verdict verdict);
bool verdict_closes_login(struct verdict verdict);
/* Why, as a clause: "no rule allows it". The caller frees it. */
char *verdict_reason(struct verdict verdict) __attribute__((returns_nonnull));

bool port_is_mail(unsigned int port);
/* Slurm's default ports, and those in @site_ports, which may be NULL. */
bool port_is_slurm(unsigned int port, const struct strv *site_ports);
