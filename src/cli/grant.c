#include "cli/grant.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "fence/logins.h"
#include "policy/audit.h"
#include "policy/grants.h"
#include "run/hosts.h"

#define DENIED_SHOWN_MAX 20

static int record(const struct policy *policy, const char *event, const char *host, struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	json_add_text(fields, "rule", host);
	return audit_write(policy, event, fields, err);
}

/* A wider grant is kept: the proxy closes the cluster's login ports at each connection. */
static int check_login(const struct policy *policy, const struct hostrule *rule, const char *text,
		       struct err *err)
{
	const struct destination to = { .host = &rule->host, .port = rule->port_low };
	auto_free char *reason = NULL;
	struct verdict verdict;

	if (strpbrk(text, "*/") || rule->port_low != rule->port_high)
		return 0;
	verdict = logins_decide_typed(policy, &to);
	if (!verdict_closes_login(verdict))
		return 0;
	reason = verdict_reason(verdict);
	err_set(err, "%s cannot be granted: %s", text, reason);
	return logins_remedy(verdict, err);
}

static void note_limit(const struct policy *policy, const char *text)
{
	__attribute__((cleanup(grants_free))) struct rules grants = { 0 };
	const struct rules *const lists[] = { &policy->net.allow, &policy->net.direct, &grants };
	struct err ignored;

	(void)grants_read(policy, &grants, &ignored);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i])
			if (!streq(rule->value, text) && hostrule_covers(rule->value, text))
				fprintf(stderr, "  beware: the rule %s still allows more\n",
					rule->value);
	fputs("  a running jail that began with no such rule must be started again\n", stderr);
}

int grant_host(const struct policy *policy, const char *host, struct err *err)
{
	struct hostrule rule;

	if (hostrule_parse_allow(&rule, host, err) < 0 ||
	    check_login(policy, &rule, host, err) < 0 || grants_add(policy, host, err) < 0 ||
	    record(policy, "grant", host, err) < 0)
		return -1;
	fprintf(stderr, "sjail: %s is now allowed in the jails of %s\n", host, policy->project);
	if (rule.limit)
		note_limit(policy, host);
	return 0;
}

int revoke_host(const struct policy *policy, const char *host, struct err *err)
{
	if (grants_remove(policy, host, err) < 0 || record(policy, "revoke", host, err) < 0)
		return -1;
	fprintf(stderr, "sjail: %s is no longer granted to the jails of %s\n", host,
		policy->project);
	return 0;
}

static void add_refusal(struct buf *out, struct json_object *refusal)
{
	long long count = json_get_int(refusal, "count", 0);

	buf_add_str(out, "  ");
	text_escape(out, json_get_str(refusal, "target"));
	if (count > 1)
		buf_addf(out, " (%lld times)", count);
	buf_add_str(out, ": ");
	text_escape(out, json_get_str(refusal, "reason"));
	buf_add_char(out, '\n');
}

static bool names_login_port(const char *target)
{
	unsigned int port = 0;
	struct err ignored;
	struct host host;

	return host_parse_port(&host, &port, target, &ignored) == 0 && port_is_login(port);
}

void report_denied_hosts(const struct policy *policy, int64_t since)
{
	bool grantable = false, grantable_login = false;
	auto_hosts struct hosts hosts = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err = { 0 };
	size_t shown = 0;

	hosts_init(&hosts, policy, policy->jail_id);
	if (audit_read(policy, since, hosts_note, &hosts, &err) < 0)
		err_report(2, "sjail", &err);
	json_object_object_foreach(hosts.refused, target, refusal) {
		if (!hosts_needs_user(refusal))
			continue;
		if (shown++ >= DENIED_SHOWN_MAX) {
			hosts.more_refused += json_get_int(refusal, "count", 0);
			continue;
		}
		add_refusal(&out, refusal);
		grantable |= json_get_bool(refusal, "grantable");
		grantable_login |= json_get_bool(refusal, "grantable") && names_login_port(target);
	}
	if (hosts.more_refused)
		buf_addf(&out, "  and %lld more attempts; `sjail --log` has them all\n",
			 (long long)hosts.more_refused);
	if (grantable)
		buf_add_str(&out, "  to allow one for this project: sjail --grant HOST[:PORT]\n");
	if (grantable_login)
		buf_add_str(&out, "  beware of ssh's port: " LOGIN_WARNING "\n");
	if (out.len)
		fprintf(stderr, "sjail: these hosts were denied:\n%s", buf_str(&out));
}
