#include "cli/grant.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "fence/logins.h"
#include "policy/audit.h"
#include "policy/grants.h"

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

struct denials {
	const char *jail_id;
	struct {
		char *target, *reason;
		size_t count;
	} v[DENIED_SHOWN_MAX];
	size_t n, others;
	bool grantable, grantable_login;
};

static bool note_denial(struct json_object *record, void *context)
{
	const char *event = json_get_str(record, "event"), *jail = json_get_str(record, "jail");
	const char *target = json_get_str(record, "target");
	const char *reason = json_get_str(record, "denied");
	struct denials *denials = context;
	size_t i = 0;

	if (!event || !jail || !target || !reason || !streq(event, "connect") ||
	    !streq(jail, denials->jail_id))
		return true;
	while (i < denials->n && !streq(denials->v[i].target, target))
		i++;
	if (i == DENIED_SHOWN_MAX) {
		denials->others++;
		return true;
	}
	if (i == denials->n) {
		denials->v[i].target = xstrdup(target);
		denials->v[i].reason = xstrdup(reason);
		denials->n++;
	}
	denials->v[i].count++;
	denials->grantable |= json_get_bool(record, "grantable");
	denials->grantable_login |= json_get_bool(record, "grantable") &&
				    port_is_login((unsigned int)json_get_int(record, "port", 0));
	return true;
}

void report_denied_hosts(const struct policy *policy, int64_t since)
{
	struct denials denials = { .jail_id = policy->jail_id };
	auto_buf struct buf out = { 0 };
	struct err err = { 0 };

	if (audit_read(policy, since, note_denial, &denials, &err) < 0)
		err_report(2, "sjail", &err);
	if (denials.n == 0)
		return;
	buf_add_str(&out, "sjail: these hosts were denied:\n");
	for (size_t i = 0; i < denials.n; i++) {
		buf_add_str(&out, "  ");
		text_escape(&out, denials.v[i].target);
		if (denials.v[i].count > 1)
			buf_addf(&out, " (%zu times)", denials.v[i].count);
		buf_add_str(&out, ": ");
		text_escape(&out, denials.v[i].reason);
		buf_add_char(&out, '\n');
		free(denials.v[i].target);
		free(denials.v[i].reason);
	}
	if (denials.others > 0)
		buf_addf(&out, "  and %zu more attempts; `sjail --log` has them all\n",
			 denials.others);
	if (denials.grantable)
		buf_add_str(&out, "  to allow one for this project: sjail --grant HOST[:PORT]\n");
	if (denials.grantable_login)
		buf_add_str(&out, "  beware of ssh's port: " LOGIN_WARNING "\n");
	fputs(buf_str(&out), stderr);
}
