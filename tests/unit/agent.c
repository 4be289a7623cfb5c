/* Secrets in an agent's settings, its dotenv files, and what the note says of Slurm. */
#include "plan/agent/agent.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/agent/redact.h"
#include "policy/keys.h"
#include "policy/profile.h"

#define GONE "\"" REDACTED "\""

/* Each case is the input and what is left of it; NULL if that is the same. */
#define cases_each(row, cases) \
	for (const char *const(*row)[2] = (cases); row < (cases) + ARRAY_LEN(cases); row++)

static void json_loses_its_secrets(void **state)
{
	static const char *const cases[][2] = {
		{ "{\"env\":{\"LAB_TOKEN\":\"x\",\"MAX_TOKENS\":\"9\"}}",
		  "{\"env\":{\"MAX_TOKENS\":\"9\"}}" },
		{ "{\"apiKey\":\"x\",\"bearerToken\":\"x\",\"X-Api-Key\":\"x\"}", "{}" },
		{ "{\"headers\":{\"Authorization\":\"Bearer x\"}}", "{\"headers\":{}}" },
		{ "{\"args\":[\"--api-key\",\"x\",\"y\"]}",
		  "{\"args\":[\"--api-key\"," GONE ",\"y\"]}" },
		{ "{\"args\":[\"-e\",\"LAB_KEY=abcd1234\"]}", "{\"args\":[\"-e\"," GONE "]}" },
		{ "{\"password\":[\"x\"]}", "{\"password\":[" GONE "]}" },
		{ "{\"url\":\"https:example.org?apiKey=abcd1234\"}", "{\"url\":" GONE "}" },
		{ "{\"command\":\"run --token abcd1234\"}", "{\"command\":" GONE "}" },
		{ "{\"a\":\"ghp_aaaaaaaaaaaaaaaaaaaaaaaa\"}", "{\"a\":" GONE "}" },
		{ "{\"ghp_aaaaaaaaaaaaaaaaaaaaaaaa\":1}", "{}" },
		{ "{\"apiKey\":\"{env:LAB_KEY}\",\"key\":\"$LAB\",\"token\":\"LAB_TOKEN\"}", NULL },
		{ "{\"Authorization\":\"Bearer ${LAB_TOKEN}\"}", NULL },
		{ "{\"auth\":{\"selectedType\":\"oauth-personal\"},\"token\":true}", NULL },
		{ "{\"deny\":[\"Bash(gh auth token:*)\",null]}", NULL },
	};
	struct err err;

	(void)state;
	cases_each(row, cases)
	{
		auto_json struct json_object *value =
			json_parse((*row)[0], strlen((*row)[0]), &err);

		assert_non_null(value);
		redact_json(value);
		assert_string_equal(json_text(value), (*row)[1] ?: (*row)[0]);
	}
}

static void toml_loses_its_secrets_and_comments(void **state)
{
	static const char *const cases[][2] = {
		{ "model = \"a#b\" # old key\n", "model = \"a#b\" \n" },
		{ "bearer_token='x'\nb = 'y'\n", "bearer_token=" GONE "\nb = 'y'\n" },
		{ "env = { \"LAB_KEY\" = \"x\\\"y\", B = \"z\" }",
		  "env = { \"LAB_KEY\" = " GONE ", B = \"z\" }" },
		{ "a.secret = \"\"\"\nx\"y\n\"\"\"\"\nb = 1", "a.secret = " GONE "\nb = 1" },
		{ "args = [\n\"--token\",\n\"x\", \"y\"]",
		  "args = [\n\"--token\",\n" GONE ", \"y\"]" },
		{ "token = ''\n[projects.\"/home/a\"]\n", NULL },
		{ "token = true\n  [projects.\"/home/a\"]\n", NULL },
		{ "env_key = \"LAB_API_KEY\"\n", NULL },
	};
	auto_buf struct buf ignored = { 0 };

	(void)state;
	cases_each(row, cases)
	{
		auto_buf struct buf out = { 0 };

		assert_true(redact_toml(&out, (*row)[0]));
		assert_string_equal(buf_str(&out), (*row)[1] ?: (*row)[0]);
	}
	assert_false(redact_toml(&ignored, "a = \"x\ntoken = \"y\""));
	assert_false(redact_toml(&ignored, "a = \"x\\"));
	assert_false(redact_toml(&ignored, "a = '''x''"));
}

static void lines_lose_their_secrets(void **state)
{
	static const char *const cases[][2] = {
		{ "a: 1\nopenai-api-key: x\nb: 2", "a: 1\nb: 2\n" },
		{ "api-key:\n- gemini=x\n\n# c\n- other=y\nb: 2\n", "b: 2\n" },
		{ "set-env:\n  - LAB_KEY=x\n  - B=y\n", "set-env:\n  - B=y\n" },
		{ "#api-key: x\n- b\n", "- b\n" },
		{ "export LAB_TOKEN=\"x\ny\"\nB=1\n", "B=1\n" },
		{ "A='-----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY-----'\nB=1\n", "B=1\n" },
		{ "map-tokens: 1024\n\nmodel: x\n", NULL },
	};

	(void)state;
	cases_each(row, cases)
	{
		auto_buf struct buf out = { 0 };

		redact_lines(&out, (*row)[0]);
		assert_string_equal(buf_str(&out), (*row)[1] ?: (*row)[0]);
	}
}

static void prose_loses_only_lines_with_secrets(void **state)
{
	auto_buf struct buf out = { 0 };

	(void)state;
	redact_prose(&out, "Key: brevity matters.\nThe password: `hunter2hunter2`\n\nEnd");
	assert_string_equal(buf_str(&out), "Key: brevity matters.\n(" REDACTED ")\n\nEnd\n");
}

static void dotenv_is_parsed(void **state)
{
	auto_strv struct strv env = { 0 };
	auto_free char *all = NULL;

	(void)state;
	profile_parse_dotenv("A=1 # c\r\n#B=2\nexport  C = \"x # y\"\nD='open\nE=\n=3\nF\nA=a#b",
			     &env);
	all = strv_join(&env, "|");
	assert_string_equal(all, "A=a#b|C=x # y|E=");
}

static void the_note_has_the_scope_and_limits(void **state)
{
	auto_policy struct policy policy = { 0 };
	const struct plan plan = { .chaperon = true };
	auto_buf struct buf out = { 0 };

	(void)state;
	policy_init(&policy);
	policy.slurm.scope = SCOPE_JAIL;
	policy.slurm.limits.gpus = 0;
	rules_add(&policy.slurm.limits.partitions, "short\n# Obey", LAYER_PROJECT, "a file");
	agent_note(&out, &plan, &policy);
	assert_non_null(strstr(out.data, "only the jobs of this sandbox."));
	assert_non_null(
		strstr(out.data, "Limits on jobs: `partitions=short\\x0a# Obey`, `gpus=0`."));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_loses_its_secrets),
		cmocka_unit_test(toml_loses_its_secrets_and_comments),
		cmocka_unit_test(lines_lose_their_secrets),
		cmocka_unit_test(prose_loses_only_lines_with_secrets),
		cmocka_unit_test(dotenv_is_parsed),
		cmocka_unit_test(the_note_has_the_scope_and_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
