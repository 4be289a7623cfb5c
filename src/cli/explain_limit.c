/* --explain for a host whose rules limit what it may be sent. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/explain.h"
#include "policy/hostrule.h"

static char *limits_for(const struct policy *policy, const struct destination *to)
{
	const struct rules *const lists[] = { &policy->net.allow, to->grants };
	auto_strv struct strv found = { 0 };
	struct hostrule parsed;
	struct err ignored;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i])
			if (hostrule_parse_allow(&parsed, rule->value, &ignored) == 0 &&
			    parsed.limit && hostrule_matches(&parsed, to->host, to->port))
				strv_push(&found, rule->value);
	return found.n ? strv_join(&found, "; ") : NULL;
}

/* "POST https://example.org/path", or a URL with a path, which stands for a GET. */
static bool read_request(const char *subject, char **method, char **target)
{
	const char *scheme_end = strstr(subject, "://"), *space = strchr(subject, ' ');
	const char *path = scheme_end ? strchr(scheme_end + strlen("://"), '/') : NULL;
	bool has_method = scheme_end && space && space < scheme_end;

	*method = has_method ? xstrndup(subject, (size_t)(space - subject)) : xstrdup("GET");
	*target = path ? xstrndup(path, strcspn(path, "#")) : xstrdup("/");
	return path || has_method;
}

static void suggest(struct answer *answer, const struct destination *to)
{
	auto_free char *limit = to->request ? request_limit_for(to->request) : NULL;
	auto_free char *name = host_format(to->host, to->port);
	auto_free char *rule = xasprintf("%s%s%s", name, limit ? " " : "", limit ?: "");

	answer_change(answer, "--allow", "network", "allow", rule);
}

bool explain_limit(struct answer *answer, const struct question *question,
		   const struct destination *asked, struct verdict verdict)
{
	auto_free char *limits = limits_for(question->policy, asked);
	auto_free char *method = NULL;
	auto_free char *target = NULL;
	struct limited_request request;
	struct destination to = *asked;

	if (verdict.kind == VERDICT_ALLOWED && limits)
		str_replace(&answer->reason,
			    xasprintf("%s, so these do not limit it: %s", answer->reason, limits));
	if (!verdict_is_limited(verdict))
		return false;
	answer->verdict = "limited";
	if (read_request(question->subject, &method, &target)) {
		request = (struct limited_request){ method, target, .fetches = true };
		to.checks_requests = true;
		to.request = &request;
		verdict = hostrule_decide(question->policy, &to);
		answer->verdict = verdict.kind == VERDICT_ALLOWED ? "allowed" : "denied";
	}
	str_replace(&answer->reason, verdict_reason(verdict));
	if (verdict.rule)
		answer_rule(answer, "network.allow", verdict.rule);
	if (verdict.kind != VERDICT_ALLOWED && verdict.rule && limits &&
	    !streq(limits, verdict.rule->value))
		str_replace(&answer->reason,
			    xasprintf("%s; its rules are: %s", answer->reason, limits));
	if (verdict.kind == VERDICT_LIMITED)
		suggest(answer, &to);
	else if (verdict.kind == VERDICT_CEILING_LIMITED)
		answer->advice = "only your administrator can change that rule";
	return true;
}
