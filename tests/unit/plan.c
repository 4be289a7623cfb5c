/* The parsers and judgements behind a plan. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/blocked_commands.h"
#include "plan/env.h"
#include "plan/gitconfig.h"
#include "plan/gitindex.h"
#include "plan/secrets.h"
#include "plan/store.h"
#include "plan/view.h"
#include "policy/keys.h"

#define FILLER "FAKEFAKEFAKEFAKEFAKEFAKEFAKEFAKEFAKE"

static void assert_list(const struct strv *list, const char *expected)
{
	auto_free char *joined = strv_join(list, "|");

	assert_string_equal(joined, expected);
}

static void assert_settings(const char *text, const char *expected)
{
	auto_gitconfig struct gitconfig config = { 0 };
	auto_strv struct strv lines = { 0 };

	gitconfig_parse(&config, text);
	for (const struct git_setting *s = config.v; s && s < config.v + config.n; s++)
		strv_pushf(&lines, "%s.%s%s%s=%s", s->section, s->subsection ? s->subsection : "",
			   s->subsection ? "." : "", s->key, s->value);
	assert_list(&lines, expected);
}

static void assert_copy(const char *text, const char *expected)
{
	auto_gitconfig struct gitconfig config = { 0 };
	auto_buf struct buf copy = { 0 };

	gitconfig_parse(&config, text);
	gitconfig_write_safe(&copy, &config);
	assert_settings(buf_str(&copy), expected);
}

static void gitconfig_follows_gits_syntax(void **state)
{
	static const char *const examples[][2] = {
		{ "", "" },
		{ "\xef\xbb\xbf[Core]\r\n\tHooksPath = a b \r\n", "core.hookspath=a b" },
		{ "[a] b = 1 ; note\n# [c]\nd\n", "a.b=1|a.d=true" },
		{ "[a \"B \\\"c\\\\\"]d=", "a.B \"c\\.d=" },
		{ "[a.B]c=1", "a.b.c=1" },
		{ "[a]b=\" x#y \"\\t\\\n z\\n", "a.b= x#y \t z\n" },
		{ "[a]b=1\\\r\n2", "a.b=12" },
		/* Each of these ends at a fault. */
		{ "b=1\n[a]c=2", "" },
		{ "[a]b=1\nc=\"open\nd=2", "a.b=1" },
		{ "[a]b=\\x", "" },
		{ "[a]b=\\", "" },
		{ "[a \"b", "" },
		{ "[a", "" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(examples); i++)
		assert_settings(examples[i][0], examples[i][1]);
}

static void gitconfig_copy_keeps_only_safe_settings(void **state)
{
	auto_free char *long_login =
		xasprintf("[url \"https://%0300d@example.org\"]insteadOf=a", 0);
	auto_free char *long_key = xasprintf("[a]k%0300d=1\n[user]name=A", 0);

	(void)state;
	assert_copy("[user]name=\"A \\\"B\\\"\\n[alias]x=y\"", "user.name=A \"B\"\n[alias]x=y");
	assert_copy("[credential]helper=store\n[include]path=a\n[includeIf \"b\"]path=c\n"
		    "[alias]d=e\n[core]sshCommand=h\n[tool]key=i",
		    "");
	assert_copy("[core]editor=ed ghp_" FILLER, "");
	assert_copy("[url \"https://example.org/\"]insteadOf=x:",
		    "url.https://example.org/.insteadof=x:");
	assert_copy("[url \"https://word@example.org/\"]insteadOf=x:", "");
	assert_copy("[url \"https://example.org/?k=word\"]insteadOf=x:", "");
	assert_copy("[url \"https://example.org/ghp_" FILLER "/\"]insteadOf=x:", "");
	assert_copy(long_login, "");
	assert_copy(long_key, "user.name=A");
}

static void pointers_are_read_as_git_reads_them(void **state)
{
	static const char *const examples[][2] = {
		{ "gitdir: /a/b\n", "/a/b" },	{ "gitdir: ../c\r\n\n", "/dir/../c" },
		{ "gitdir: /a\nb\n", "/a\nb" }, { "gitdir: \n", "-" },
		{ "gitdir:/a", "-" },		{ "", "-" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
		auto_free char *path = store_parse_pointer(examples[i][0], "gitdir: ", "/dir");

		assert_string_equal(path ? path : "-", examples[i][1]);
	}
}

static void jj_index_gives_whole_paths_only(void **state)
{
	static const char index[] = "\n\x08\n\1x\x12\3../\n\x09\n\1y\x12\4/w/x";

	(void)state;
	for (size_t len = 0; len < sizeof(index); len++) {
		auto_strv struct strv paths = { 0 };

		store_jj_workspaces(index, len, &paths);
		assert_list(&paths, len < 10 ? "" : len < sizeof(index) - 1 ? "../" : "../|/w/x");
	}
}

/* In version 4, @name starts with the count of bytes to drop from the name before. */
static void add_entry(struct buf *index, int mode, bool extended, const char *name, size_t length)
{
	char fixed[64] = { [26] = (char)(mode >> 8), [60] = extended ? 0x40 : 0 };
	size_t start = index->len;

	buf_add(index, fixed, extended ? 64 : 62);
	buf_add(index, name, length + 1);
	while (index->data[7] < 4 && (index->len - start) % 8)
		buf_add_char(index, '\0');
}

static void assert_gitlinks(const struct buf *index, size_t len, size_t limit, const char *expected)
{
	auto_gitindex_query struct gitindex_query query = { .links_max = limit };

	gitindex_read(index->data, len, 20, &query);
	assert_list(&query.links, expected);
}

static void git_index_gives_gitlinks(void **state)
{
	auto_buf struct buf plain = { 0 }, packed = { 0 };

	(void)state;
	buf_add(&plain, "DIRC\0\0\0\3\0\0\0\3", 12);
	add_entry(&plain, 0100644, true, "file", 4);
	add_entry(&plain, 0160000, false, "ab", 2);
	add_entry(&plain, 0160000, true, "c/d", 3);
	assert_gitlinks(&plain, plain.len, 9, "ab|c/d");
	assert_gitlinks(&plain, plain.len, 1, "ab");
	assert_gitlinks(&plain, plain.len - 6, 9, "ab");
	assert_gitlinks(&plain, 11, 9, "");

	buf_add(&packed, "DIRC\0\0\0\4\xff\xff\xff\xff", 12);
	add_entry(&packed, 0120000, false, "\0dir/link", 9);
	add_entry(&packed, 0160000, false, "\4sub", 4);
	add_entry(&packed, 0160000, false, "\x08more", 5);
	assert_gitlinks(&packed, packed.len, 9, "dir/sub");
}

static void assert_each(bool (*judge)(const char *), bool expected, const char *words)
{
	auto_strv struct strv list = { 0 };

	strv_split(&list, words, "|");
	strv_each(word, &list)
		if (judge(*word) != expected)
			fail_msg("misjudged: %s", *word);
}

static void secrets_are_told_by_name_and_shape(void **state)
{
	(void)state;
	assert_each(secret_name, true,
		    "AWS_SECRET_ACCESS_KEY|SLURM_JWT|GH_TOKEN|PGPASSWORD|MYSQL_PWD|npm_config__"
		    "authToken|"
		    "WANDB_API_KEY|GITLAB_PAT|api_key2|SENTRY_DSN");
	assert_each(secret_name, false,
		    "PATH|PWD|TOKENIZERS_PARALLELISM|GIT_AUTHOR_NAME|KEYTIMEOUT|COMPASS_DIR|UCX_IB_"
		    "KEY");
	assert_each(secret_value, true,
		    "sk-" FILLER "|x hf_" FILLER "|Bearer " FILLER "|a://u:p@example.org|"
		    "https://" FILLER "@example.org|BEGIN PRIVATE KEY|host=a;Password=b");
	assert_each(secret_value, false,
		    "sk-learn|/data/sk-" FILLER "|task-" FILLER "|ssh://git@example.org:22/a|"
		    "https://example.org:443/a@b|://|" FILLER);
}

static void the_stronger_layer_decides_a_variable(void **state)
{
	auto_policy struct policy policy = { 0 };
	const struct rule *rule;

	(void)state;
	rules_add(&policy.env.drop, "A_*", LAYER_USER, "user");
	rules_add(&policy.env.pass, "A_SAME", LAYER_USER, "user");
	rules_add(&policy.env.pass, "A_TOKEN", LAYER_FLAG, "flag");
	rules_add(&policy.env.set, "B=1", LAYER_FLAG, "flag");
	rules_add(&policy.env.drop, "B", LAYER_ENFORCE, "site");
	assert_int_equal(env_judge(&policy, "A_SAME", "", &rule), ENV_RULE_DROPS);
	assert_int_equal(env_judge(&policy, "A_TOKEN", "", &rule), ENV_RULE_PASSES);
	assert_int_equal(env_judge(&policy, "B", "", &rule), ENV_RULE_DROPS);
	assert_string_equal(rule->origin, "site");
	assert_int_equal(env_judge(&policy, "BASH_FUNC_ml%%", "() { token=1; }", &rule),
			 ENV_PASSES);
	policy.env.mode = ENV_CLEAR;
	assert_int_equal(env_judge(&policy, "LC_ALL", "C", &rule), ENV_PASSES);
	assert_int_equal(env_judge(&policy, "LC_TOKEN", "", &rule), ENV_SECRET_NAME);
	assert_int_equal(env_judge(&policy, "OTHER", "", &rule), ENV_NOT_LISTED);
}

static void block_patterns_match_leading_words(void **state)
{
	static const struct {
		const char *pattern, *line;
		bool blocked;
	} examples[] = {
		{ "mail", "/usr/bin/mail -s x", true },
		{ "mail", "mailq", false },
		{ "/bin/rm *", "rm", true },
		{ "kubectl delete *", "kubectl delete", true },
		{ "kubectl  delete", "kubectl delete pod/a", true },
		{ "kubectl delete *", "kubectl deleted", false },
		{ "kubectl delete *", "kubectl -n a delete pod", false },
		{ "kubectl *delete", "kubectl -n a delete pod", true },
		{ "git push * --force", "git push origin --force main", true },
		{ " ", "ls", false },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
		auto_strv struct strv argv = { 0 };

		strv_split(&argv, examples[i].line, " ");
		if (block_matches(examples[i].pattern, argv.v) != examples[i].blocked)
			fail_msg("misjudged: %s", examples[i].line);
	}
}

static void the_view_inside_has_rules_but_no_hidden_path(void **state)
{
	auto_policy struct policy policy = { .project = xstrdup("/p"), .real_home = xstrdup("/h") };
	auto_policy struct policy told = { 0 };
	auto_json struct json_object *view = NULL;
	auto_plan struct plan plan = { 0 };
	const struct buf *text;
	struct err err;

	(void)state;
	policy.net.mode = NET_CLUSTER;
	rules_add(&policy.net.deny, "example.org", LAYER_SITE, "/h/private.json");
	plan_add(&plan, MOUNT_HIDE, "/p/private", "rule")->flags = MOUNT_HIDES;
	view_add(&plan, &policy);
	text = &plan.mounts[plan.mount_count - 1].data;
	assert_null(strstr(buf_str(text), "private"));
	view = json_parse(text->data, text->len, &err);
	view_to_policy(&told, view);
	assert_int_equal(told.net.mode, NET_CLUSTER);
	assert_int_equal(told.net.deny.n, 1);
	assert_int_equal(told.net.deny.v[0].layer, LAYER_SITE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gitconfig_follows_gits_syntax),
		cmocka_unit_test(gitconfig_copy_keeps_only_safe_settings),
		cmocka_unit_test(pointers_are_read_as_git_reads_them),
		cmocka_unit_test(jj_index_gives_whole_paths_only),
		cmocka_unit_test(git_index_gives_gitlinks),
		cmocka_unit_test(secrets_are_told_by_name_and_shape),
		cmocka_unit_test(the_stronger_layer_decides_a_variable),
		cmocka_unit_test(block_patterns_match_leading_words),
		cmocka_unit_test(the_view_inside_has_rules_but_no_hidden_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
