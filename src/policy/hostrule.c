/* Network rules: their grammar, what they match, and the verdict that they add up to. */
#include "policy/hostrule.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/hostaddr.h"

#define PORT_HTTPS 443

static bool parse_ports(const char *text, unsigned int *low, unsigned int *high)
{
	size_t len = strcspn(text, "-");
	auto_free char *first = xstrndup(text, len);
	unsigned long long from, to;

	if (!text_to_uint(first, PORT_MAX, &from) ||
	    !text_to_uint(text[len] ? text + len + 1 : first, PORT_MAX, &to))
		return false;
	*low = (unsigned int)from;
	*high = (unsigned int)to;
	return from >= 1 && from <= to;
}

static int parse_range(struct hostrule *rule, const char *text, const char *slash, struct err *err)
{
	const struct address *base = &rule->host.address;
	unsigned long long prefix;

	if (host_parse(&rule->host, text, (size_t)(slash - text), err) < 0 ||
	    !rule->host.is_address || !text_to_uint(slash + 1, address_bits(base), &prefix)) {
		err_set(err, "'%.300s' is neither a host nor an address range", text);
		return err_remedy(err,
				  "write example.org with no path, or a range as 192.0.2.0/24; "
				  "to allow only a path, put a space before it");
	}
	rule->kind = HOSTRULE_RANGE;
	rule->prefix = (unsigned int)prefix;
	for (unsigned int bit = rule->prefix; bit < address_bits(base); bit++) {
		if (base->bytes[bit / 8] & (0x80 >> bit % 8)) {
			err_set(err, "the range %s has bits set beyond its prefix", text);
			return err_remedy(err, "start it at its first address, or drop the /%llu",
					  prefix);
		}
	}
	return 0;
}

static int parse_hosts(struct hostrule *rule, const char *text, struct err *err)
{
	const char *slash = strchr(text, '/');
	bool suffix = starts_with(text, "*.");
	const char *name = suffix ? text + 2 : text;

	if (streq(text, "*"))
		return 0;
	if (slash)
		return parse_range(rule, text, slash, err);
	if (strchr(name, '*')) {
		err_set(err, "'%.300s' has a * in the wrong place", text);
		return err_remedy(err, "write *.example.org for a domain's hosts, or * alone");
	}
	if (host_parse(&rule->host, name, strlen(name), err) < 0)
		return -1;
	if (!rule->host.is_address) {
		rule->kind = suffix ? HOSTRULE_SUFFIX : HOSTRULE_NAME;
		return 0;
	}
	if (suffix)
		return err_set(err, "'%s' puts *. before an address", text);
	rule->kind = HOSTRULE_RANGE;
	rule->prefix = address_bits(&rule->host.address);
	return 0;
}

int hostrule_parse(struct hostrule *rule, const char *text, struct err *err)
{
	auto_free char *hosts = NULL;
	const char *ports = NULL;

	*rule = (struct hostrule){ .kind = HOSTRULE_ANY, .port_low = 1, .port_high = PORT_MAX };
	if (strstr(text, "://")) {
		err_set(err, "'%.300s' is a URL, not a host", text);
		return err_remedy(err, "write only the host, as example.org or example.org:443");
	}
	if (strchr(text, ' ')) {
		err_set(err, "'%.300s' is more than a host", text);
		return err_remedy(err, "only network.allow and grants take methods and paths");
	}
	if (host_split(text, &hosts, &ports, err) < 0)
		return -1;
	if (ports && !parse_ports(ports, &rule->port_low, &rule->port_high))
		return err_set(err, "'%.40s' is not a port from 1 to %d, nor a range LOW-HIGH",
			       ports, PORT_MAX);
	return parse_hosts(rule, hosts, err);
}

int hostrule_check(const char *text, struct err *err)
{
	struct hostrule rule;

	return hostrule_parse(&rule, text, err);
}

int hostrule_parse_allow(struct hostrule *rule, const char *text, struct err *err)
{
	const char *space = strchr(text, ' ');
	auto_free char *hosts = xstrndup(text, strcspn(text, " "));

	if (hostrule_parse(rule, hosts, err) < 0)
		return -1;
	if (!space)
		return 0;
	if (strlen(text) > LIMITED_RULE_LENGTH_MAX) {
		err_set(err, "the rule for %s is longer than %d bytes", hosts,
			LIMITED_RULE_LENGTH_MAX);
		return err_remedy(err, "divide its paths among several rules");
	}
	rule->limit = space + 1;
	return request_limit_check(rule->limit, err);
}

int hostrule_check_allow(const char *text, struct err *err)
{
	struct hostrule rule;

	return hostrule_parse_allow(&rule, text, err);
}

bool hostrule_any_limit(const struct rules *list)
{
	rules_each(rule, list)
		if (strchr(rule->value, ' '))
			return true;
	return false;
}

int hostrule_check_limits_hold(const struct policy *policy, struct err *err)
{
	rules_each(rule, &policy->net.allow) {
		auto_free char *hosts = xstrndup(rule->value, strcspn(rule->value, " "));

		if (streq(hosts, rule->value) || strpbrk(hosts, "*/"))
			continue;
		rules_each(direct, &policy->net.direct) {
			if (!hostrule_covers(hosts, direct->value))
				continue;
			err_set(err, "%s, of network.direct, would get round the rule %s",
				direct->value, rule->value);
			return err_remedy(err, "remove one of them, or give the rule another port");
		}
	}
	return 0;
}

int hostrule_check_direct(const char *text, struct err *err)
{
	struct hostrule rule;

	if (hostrule_parse(&rule, text, err) < 0)
		return -1;
	if (strpbrk(text, "*/") || rule.port_low != rule.port_high) {
		err_set(err, "'%s' is not one host with one port", text);
		return err_remedy(err, "write it as licence.example.org:27000");
	}
	if (port_is_mail(rule.port_low) || port_is_slurm(rule.port_low, NULL))
		return err_set(err, "'%s' names a mail or Slurm port, and those stay closed", text);
	return 0;
}

static bool name_beneath(const char *name, const char *domain)
{
	size_t len = strlen(name), tail = strlen(domain);

	return len > tail && name[len - tail - 1] == '.' && streq(name + len - tail, domain);
}

static bool has_port(const struct hostrule *rule, unsigned int port)
{
	return port == 0 || (port >= rule->port_low && port <= rule->port_high);
}

static bool has_address(const struct hostrule *rule, const struct address *address)
{
	return rule->kind == HOSTRULE_RANGE &&
	       address_in_range(address, &rule->host.address, rule->prefix);
}

bool hostrule_matches(const struct hostrule *rule, const struct host *host, unsigned int port)
{
	if (!has_port(rule, port))
		return false;
	switch (rule->kind) {
	case HOSTRULE_ANY:
		return true;
	case HOSTRULE_NAME:
		return streq(host->name, rule->host.name);
	case HOSTRULE_SUFFIX:
		return !host->is_address && name_beneath(host->name, rule->host.name);
	case HOSTRULE_RANGE:
		return host->is_address && has_address(rule, &host->address);
	}
	return false;
}

/* A range names an address only from within its block: 0.0.0.0/0 does not open loopback. */
static bool names_address(const struct hostrule *rule, const struct address *address)
{
	return has_address(rule, address) && rule->prefix >= address_block_prefix(address);
}

static bool covers_range(const struct hostrule *outer, const struct hostrule *inner)
{
	const struct address *base = &inner->host.address;

	if (outer->kind == HOSTRULE_ANY)
		return address_classify(base) == ADDRESS_PUBLIC;
	return has_address(outer, base) && outer->prefix <= inner->prefix;
}

bool hostrule_covers(const char *outer_text, const char *inner_text)
{
	struct hostrule outer, inner;
	struct err ignored;

	if (hostrule_parse_allow(&outer, outer_text, &ignored) < 0 ||
	    hostrule_parse_allow(&inner, inner_text, &ignored) < 0)
		return false;
	if (outer.limit && !(inner.limit && request_limit_covers(outer.limit, inner.limit)))
		return false;
	if (inner.port_low < outer.port_low || inner.port_high > outer.port_high)
		return false;
	switch (inner.kind) {
	case HOSTRULE_ANY:
		return outer.kind == HOSTRULE_ANY;
	case HOSTRULE_NAME:
		return hostrule_matches(&outer, &inner.host, 0);
	case HOSTRULE_SUFFIX:
		if (outer.kind == HOSTRULE_SUFFIX && streq(outer.host.name, inner.host.name))
			return true;
		return outer.kind != HOSTRULE_NAME && hostrule_matches(&outer, &inner.host, 0);
	case HOSTRULE_RANGE:
		return covers_range(&outer, &inner);
	}
	return false;
}

const struct rule *hostrule_find_cover(const struct rules *list, const char *inner)
{
	rules_each(rule, list)
		if (hostrule_covers(rule->value, inner))
			return rule;
	return NULL;
}

bool port_is_mail(unsigned int port)
{
	return port == 24 || port == 25 || port == 465 || port == 587 || port == 2525;
}

bool port_is_slurm(unsigned int port, const struct strv *site_ports)
{
	unsigned int low, high;

	/* slurmctld, slurmd, slurmdbd and slurmrestd */
	if (port >= 6817 && port <= 6820)
		return true;
	if (!site_ports)
		return false;
	strv_each(item, site_ports)
		if (parse_ports(*item, &low, &high) && port >= low && port <= high)
			return true;
	return false;
}

typedef bool rule_test(const struct hostrule *rule, const struct destination *to);

/* The tests below see a destination with a port, and with a literal address as resolved. */
static bool allows(const struct hostrule *rule, const struct destination *to)
{
	return hostrule_matches(rule, to->host, to->port);
}

static bool denies(const struct hostrule *rule, const struct destination *to)
{
	struct address plain;

	if (hostrule_matches(rule, to->host, to->port))
		return true;
	if (!to->resolved || !has_port(rule, to->port))
		return false;
	plain = address_unwrapped(to->resolved);
	return has_address(rule, to->resolved) || has_address(rule, &plain);
}

static bool names(const struct hostrule *rule, const struct destination *to)
{
	if (rule->kind == HOSTRULE_NAME)
		return hostrule_matches(rule, to->host, to->port);
	if (!has_port(rule, to->port))
		return false;
	return names_address(rule, to->resolved);
}

static bool limit_admits(const struct hostrule *rule, const struct destination *to)
{
	return !rule->limit || (to->checks_requests &&
				(!to->request || request_limit_permits(rule->limit, to->request)));
}

static const struct rule *find(const struct rules *list, rule_test *test,
			       const struct destination *to)
{
	struct hostrule parsed;
	struct err ignored;

	if (!list)
		return NULL;
	rules_each(rule, list) {
		bool valid = hostrule_parse_allow(&parsed, rule->value, &ignored) == 0 &&
			     !(parsed.limit && test == denies);

		/* A rule that cannot be read allows nothing, and denies everything. */
		if (valid ? test(&parsed, to) && limit_admits(&parsed, to) : test == denies)
			return rule;
	}
	return NULL;
}

static const struct rule *find_allowing(const struct policy *policy, rule_test *test,
					const struct destination *to)
{
	const struct rule *rule = find(&policy->net.allow, test, to);

	if (!rule)
		rule = find(&policy->net.direct, test, to);
	return rule ? rule : find(to->grants, test, to);
}

static bool ceiling_lacks(const struct policy *policy, rule_test *test,
			  const struct destination *to)
{
	return policy->net.has_allow_ceiling && !find(&policy->net.allow_ceiling, test, to);
}

static struct verdict decide(const struct policy *policy, const struct destination *asked)
{
	struct destination to = *asked;
	enum address_class class;
	const struct rule *rule;

	if (to.port == 0)
		to.port = PORT_HTTPS;
	if (to.host->is_address)
		to.resolved = &to.host->address;
	class = to.resolved ? address_classify(to.resolved) : ADDRESS_PUBLIC;

	rule = find(&policy->net.deny, denies, &to);
	if (rule)
		return (struct verdict){ VERDICT_DENIED, rule };
	if (port_is_mail(to.port))
		return (struct verdict){ VERDICT_MAIL_PORT, NULL };
	if (port_is_slurm(to.port, to.slurm_ports))
		return (struct verdict){ VERDICT_SLURM_PORT, NULL };
	if (class == ADDRESS_UNUSABLE)
		return (struct verdict){ VERDICT_UNUSABLE, NULL };
	if (ceiling_lacks(policy, allows, &to))
		return (struct verdict){ VERDICT_CEILING, NULL };
	rule = find_allowing(policy, allows, &to);
	if (!rule)
		return (struct verdict){ VERDICT_UNLISTED, NULL };
	if (!to.resolved || (class == ADDRESS_PUBLIC && !to.own_address))
		return (struct verdict){ VERDICT_ALLOWED, rule };

	if (ceiling_lacks(policy, names, &to))
		return (struct verdict){ VERDICT_CEILING, NULL };
	rule = find_allowing(policy, names, &to);
	return (struct verdict){ rule ? VERDICT_ALLOWED : VERDICT_NEEDS_NAMING, rule };
}

struct verdict hostrule_decide(const struct policy *policy, const struct destination *asked)
{
	struct verdict verdict = decide(policy, asked), at_best;
	struct destination to = *asked;

	if (verdict.kind == VERDICT_ALLOWED)
		return verdict;
	/* Is it only a limit that stands in the way? */
	to.checks_requests = true;
	to.request = NULL;
	at_best = decide(policy, &to);
	if (at_best.kind != VERDICT_ALLOWED)
		return at_best;
	if (verdict.kind != VERDICT_CEILING)
		return (struct verdict){ VERDICT_LIMITED, at_best.rule };
	to.port = to.port ?: PORT_HTTPS;
	return (struct verdict){ VERDICT_CEILING_LIMITED,
				 find(&policy->net.allow_ceiling, allows, &to) };
}

char *hostrule_suggest(const struct policy *policy, const struct destination *to)
{
	struct destination any = { .host = to->host, .port = to->port ?: PORT_HTTPS };
	auto_free char *target = host_format(to->host, to->port);
	const struct rule *ceiling;

	if (!ceiling_lacks(policy, allows, &any))
		return take_ptr(&target);
	any.checks_requests = true;
	ceiling = find(&policy->net.allow_ceiling, allows, &any);
	return xasprintf("%s%s", target, ceiling ? strchr(ceiling->value, ' ') : "");
}

bool verdict_is_limited(struct verdict verdict)
{
	return verdict.kind == VERDICT_LIMITED || verdict.kind == VERDICT_CEILING_LIMITED;
}

bool verdict_closes_login(struct verdict verdict)
{
	return verdict.kind == VERDICT_CLUSTER_LOGIN || verdict.kind == VERDICT_NEIGHBOUR_LOGIN ||
	       verdict.kind == VERDICT_CLUSTER_UNKNOWN;
}

char *verdict_reason(struct verdict verdict)
{
	static const char *const reasons[] = {
		[VERDICT_ALLOWED] = "it is allowed by",
		[VERDICT_UNLISTED] = "it is not on the allow-list",
		[VERDICT_DENIED] = "it is denied by",
		[VERDICT_CEILING] = "the site's policy does not let it be allowed",
		[VERDICT_MAIL_PORT] = "mail ports are always closed",
		[VERDICT_SLURM_PORT] = "Slurm's ports are always closed",
		[VERDICT_NEEDS_NAMING] = "its address is not public, and no rule names it",
		[VERDICT_UNUSABLE] = "its address is unspecified, multicast or reserved",
		[VERDICT_LIMITED] = "requests to it are limited by",
		[VERDICT_CEILING_LIMITED] = "the site's policy limits requests to it by",
		[VERDICT_CLUSTER_LOGIN] =
			"a login on the cluster's hosts would be outside the jail",
		[VERDICT_NEIGHBOUR_LOGIN] =
			"it is on the cluster's network, and may be a login node",
		[VERDICT_CLUSTER_UNKNOWN] =
			"Slurm did not say whether it is one of the cluster's hosts",
	};
	const struct rule *rule = verdict.rule;

	if (!rule)
		return xasprintf("%s", reasons[verdict.kind]);
	if (!rule->origin)
		return xasprintf("%s the rule %s", reasons[verdict.kind], rule->value);
	return xasprintf("%s the rule %s (%s)", reasons[verdict.kind], rule->value, rule->origin);
}
