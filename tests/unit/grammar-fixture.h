/* For the tests and fuzzers of chaperon/grammar: a policy, and what must hold of any output. */
#pragma once

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/grammar/table.h"
#include "chaperon/slurm/cluster.h"

#define REQUIRE(condition, subject)                                                 \
	do {                                                                        \
		if (!(condition)) {                                                 \
			(void)fprintf(stderr, "not %s: %s\n", #condition, subject); \
			abort();                                                    \
		}                                                                   \
	} while (0)

#define auto_submission __attribute__((cleanup(submission_free)))

static const int releases[] = { 2205, 2302, 2311, 2405, 2411, 2505, 2511, 2605 };

/* Takes the place of the one that reads slurm.conf. */
const char *site_cluster_name(void)
{
	return "home";
}

static inline const struct policy *fixture_policy(void)
{
	static struct rule options[] = { { .value = "site-flag" },
					 { .value = "site-value=" },
					 { .value = "site-either[=]" },
					 { .value = "container=" } };
	static struct rule mail[] = { { .value = "lab@example.org" } };
	static struct rule clusters[] = { { .value = "away" } };
	static const struct policy policy = {
		.user = "alice",
		.slurm.options = { options, ARRAY_LEN(options) },
		.slurm.mail = { mail, ARRAY_LEN(mail) },
		.slurm.clusters = { clusters, ARRAY_LEN(clusters) },
	};

	return &policy;
}

/* Written apart from value.c on purpose: it says what must never get through. */
static inline void require_harmless(enum value_type type, const char *value)
{
	auto_strv struct strv parts = { 0 };

	REQUIRE(!text_has_control(value), value);
	REQUIRE(type < TYPE_NO_VALUE, value);
	if (type != TYPE_TEXT)
		REQUIRE(!strpbrk(value, "$`'\";<>\\"), value);
	if (type != TYPE_TEXT && type != TYPE_SPEC)
		REQUIRE(!strchr(value, '/'), value);
	strv_split(&parts, value, ",");
	strv_each(part, &parts) {
		if (type == TYPE_MAIL)
			REQUIRE(streq(*part, "alice") || !strcasecmp(*part, "lab@example.org"),
				value);
		if (type == TYPE_CLUSTERS)
			REQUIRE(!strcasecmp(*part, "home") || !strcasecmp(*part, "away"), value);
	}
}

static inline void require_approved_word(const struct submission *submission, const char *word)
{
	const char *equals = strchr(word, '=');
	auto_free char *name = NULL;
	const struct option_rule *rule;

	REQUIRE(starts_with(word, "--"), word);
	name = xstrndup(word + 2, strcspn(word + 2, "="));
	if (starts_with(name, "site-")) {
		REQUIRE(streq(word, "--site-flag") || starts_with(word, "--site-value=") ||
				streq(name, "site-either"),
			word);
		require_harmless(TYPE_TEXT, word);
		return;
	}
	rule = rule_find(name, submission->client, submission->release);
	REQUIRE(rule && rule->use == USE_PASSED && !rule->unnamed && streq(rule->name, name), word);
	/* An option that lacked its value would take the next word. */
	REQUIRE(equals ? rule->type != TYPE_FLAG : rule->type == TYPE_FLAG || rule->optional, word);
	if (equals)
		require_harmless(rule->type, equals + 1);
}

static inline void require_approved_variable(const struct submission *submission, const char *entry)
{
	auto_free char *name = env_name(entry);
	const char *value = entry + strlen(name) + 1;
	char *group = strstr(name, "_HET_GROUP_");

	if (!group)
		group = strstr(name, "_PACK_GROUP_");
	if (group)
		*group = '\0';
	for (size_t i = 0; i < variable_rule_count; i++) {
		if (streq(variable_rules[i].name, name)) {
			require_harmless(variable_rules[i].type, value);
			return;
		}
	}
	for (size_t i = 0; i < option_rule_count; i++) {
		const struct option_rule *rule = &option_rules[i];
		auto_strv struct strv names = { 0 };

		if (rule->use != USE_PASSED ||
		    !rule_applies(rule, submission->client, submission->release))
			continue;
		rule_variables(rule, submission->client, &names);
		if (strv_has(&names, name)) {
			require_harmless(rule->type, value);
			return;
		}
	}
	REQUIRE(!"a known variable", entry);
}

/* The rebuilt lines, read again, must give passed options only, and the same lines. */
static inline void require_approved_directives(const struct submission *submission)
{
	auto_buf struct buf script = { 0 };
	auto_buf struct buf second = { 0 };
	auto_submission struct submission again = { 0 };
	struct err err;

	buf_add_str(&script, "#!/bin/sh\n");
	buf_add_str(&second, "#!/bin/sh\n");
	if (submission_emit_directives(submission, &script, &err) < 0)
		return;
	for (const char *line = strchr(script.data, '\n') + 1; *line; line = strchr(line, '\n') + 1)
		REQUIRE(starts_with(line, "#SBATCH ") || starts_with(line, "#SLURM\n"), line);
	REQUIRE(submission_parse_args_as(&again, submission->release, CLIENT_SBATCH,
					 submission->policy, NULL, &err) == 0 &&
			submission_parse_script(&again, NULL, &script, &err) == 0 &&
			submission_emit_directives(&again, &second, &err) == 0,
		err.cause);
	REQUIRE(again.component_count == submission->component_count, script.data);
	REQUIRE(streq(script.data, second.data), script.data);
	for (size_t i = 0; i < again.component_count; i++) {
		for (size_t j = 0; j < again.components[i].option_count; j++) {
			const struct option_value *option = &again.components[i].options[j];

			REQUIRE(option->rule->use == USE_PASSED, option->name);
			if (option->value)
				require_harmless(option->rule->type, option->value);
		}
	}
}

/* Parses a call. Returns whether it was accepted, after checking all that it yields. */
static inline bool require_approved(int release, enum submit_client client, char *const *args,
				    const struct buf *script, char *const *env)
{
	auto_submission struct submission submission = { 0 };
	auto_strv struct strv words = { 0 };
	auto_strv struct strv variables = { 0 };
	struct err err = { 0 };
	int result = submission_parse_args_as(&submission, release, client, fixture_policy(), args,
					      &err);

	if (result == 0 && client == CLIENT_SBATCH && script)
		result = submission_parse_script(&submission, "job.sh", script, &err);
	if (result == 0)
		result = submission_parse_env(&submission, env, &err);
	for (size_t i = 0; result == 0 && i < submission.component_count; i++)
		result = submission_emit(&submission, i, &words, &variables, &err);
	if (result < 0) {
		REQUIRE(err.verbatim ? err.status != 0 : err.remedy[0] != '\0', err.cause);
		return false;
	}
	strv_each(word, &words)
		require_approved_word(&submission, *word);
	strv_each(entry, &variables)
		require_approved_variable(&submission, *entry);
	if (client == CLIENT_SBATCH)
		require_approved_directives(&submission);
	return true;
}
