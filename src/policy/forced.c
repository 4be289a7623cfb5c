/*
 * Each `jobs` rule is read by itself, so that a fault elsewhere in the site's file stops nobody
 * whom the rules do not name.
 */
#include "policy/forced.h"

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/enforce.h"
#include "policy/keys.h"
#include "policy/member.h"
#include "policy/merge.h"

/* Where an object is in the file. */
enum place {
	AT_TOP,
	AT_ENFORCE,
	AT_GROUPS,
	AT_USERS,
	AT_SECTION, /* of one group or user */
	AT_OTHER,
};

struct search {
	const struct job_identity *job;
	const struct policy *context;
	/* A rule in the wrong place, as under a misspelt "enforce", counts if the file is invalid.
	 */
	enum job_verdict placed, stray;
	struct err *err;
};

/* The section for a group or a user that a rule is in. */
struct owner {
	member_test *test;
	const char *name;
};

static enum job_verdict either(enum job_verdict a, enum job_verdict b)
{
	if (a == JOB_FORCED || b == JOB_FORCED)
		return JOB_FORCED;
	if (a == JOB_NEEDS_GRANT || b == JOB_NEEDS_GRANT)
		return JOB_NEEDS_GRANT;
	return a == JOB_FREE ? b : a;
}

static enum job_verdict by_member(int member)
{
	return member < 0 ? JOB_UNKNOWN : member ? JOB_FORCED : JOB_FREE;
}

static enum job_verdict by_grant(const struct rules *list, const struct job_identity *job,
				 const char *granted)
{
	if (rules_have(list, "*"))
		return JOB_FORCED;
	if (list->n && !job->partition)
		return JOB_NEEDS_GRANT;
	return granted && rules_have(list, granted) ? JOB_FORCED : JOB_FREE;
}

static enum job_verdict by_rule(const struct search *search, struct json_object *rule,
				struct err *err)
{
	const struct job_identity *job = search->job;
	auto_json struct json_object *section = json_object_new_object();
	auto_policy struct policy site = { 0 };
	const struct merge merge = { .policy = &site,
				     .context = search->context,
				     .layer = LAYER_ENFORCE,
				     .origin = SITE_POLICY_PATH,
				     .section = "enforce." };
	enum job_verdict verdict;

	policy_init(&site);
	json_object_object_add(section, "jobs", json_object_get(rule));
	if (merge_object(&merge, section, err) < 0)
		return JOB_UNKNOWN;
	verdict = by_member(member_of_any(job->user, &site.site.users, member_is_user, err));
	verdict = either(verdict, by_member(member_of_any(job->user, &site.site.groups,
							  member_in_group, err)));
	verdict = either(verdict, by_grant(&site.site.accounts, job, job->account));
	verdict = either(verdict, by_grant(&site.site.partitions, job, job->partition));
	return either(verdict, by_grant(&site.site.qos, job, job->qos));
}

static enum job_verdict judge(const struct search *search, struct json_object *rule,
			      struct owner owner)
{
	struct err err = { 0 };
	enum job_verdict verdict = by_rule(search, rule, &err);
	int member = 1;

	if (verdict != JOB_FREE && owner.test)
		member = owner.test(search->job->user, owner.name, &err);
	if (member == 0)
		return JOB_FREE;
	if (member < 0 && verdict == JOB_FORCED)
		verdict = JOB_UNKNOWN;
	if (verdict == JOB_UNKNOWN)
		*search->err = err;
	return verdict;
}

static enum place place_of(enum place parent, const char *key)
{
	if (parent == AT_TOP && streq(key, "enforce"))
		return AT_ENFORCE;
	if (parent == AT_ENFORCE && streq(key, "groups"))
		return AT_GROUPS;
	if (parent == AT_ENFORCE && streq(key, "users"))
		return AT_USERS;
	return parent == AT_GROUPS || parent == AT_USERS ? AT_SECTION : AT_OTHER;
}

/* A dotted key is a slip for nesting, and what it was meant to say is not guessed at. */
static bool is_dotted_rule(const char *key)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, key, ".");
	return !strchr(key, '/') && words.n > 1 && strv_has(&words, "jobs");
}

static void find_rules(struct search *search, struct json_object *object, enum place place,
		       struct owner owner)
{
	if (json_object_is_type(object, json_type_array))
		for (size_t i = 0; i < json_object_array_length(object); i++)
			find_rules(search, json_object_array_get_idx(object, i), AT_OTHER, owner);
	if (!json_object_is_type(object, json_type_object))
		return;
	json_object_object_foreach(object, key, value) {
		bool named = streq(key, "jobs");

		if (place == AT_GROUPS)
			owner = (struct owner){ member_in_group, key };
		else if (place == AT_USERS)
			owner = (struct owner){ member_is_user, key };
		else if (named && (place == AT_ENFORCE || place == AT_SECTION))
			search->placed = either(search->placed, judge(search, value, owner));
		else if (named && json_object_is_type(value, json_type_object))
			search->stray = either(search->stray, judge(search, value, owner));
		else if (is_dotted_rule(key))
			search->stray = either(search->stray, JOB_UNKNOWN);
		find_rules(search, value, place_of(place, key), owner);
	}
}

enum job_verdict forced_verdict(const struct job_identity *job, struct err *err)
{
	auto_policy struct policy policy = { .user = xstrdup(job->user),
					     .home = xstrdup("/"),
					     .account_home = xstrdup("/"),
					     .project = xstrdup("/") };
	struct search search = { .job = job, .context = &policy, .err = err };
	auto_json struct json_object *document = NULL;
	enum job_verdict any;

	/* Wrong owners or modes are a fault like any other, which enforce_read_node() reports. */
	if (document_read_site(SITE_POLICY_PATH, &document, err) < 0 &&
	    (document_read(SITE_POLICY_PATH, &document, err) < 0 || !document))
		return JOB_UNKNOWN;
	find_rules(&search, document, AT_TOP, (struct owner){ 0 });
	any = either(search.placed, search.stray);
	if (any == JOB_FREE || any == JOB_NEEDS_GRANT)
		return any;
	return enforce_read_node(&policy, err) < 0 ? JOB_UNKNOWN : search.placed;
}
