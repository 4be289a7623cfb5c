/* Seeded random calls: whatever is accepted yields only what the table approves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/grammar-fixture.h"

#define CALLS 6000
#define PICK(array) ((array)[draw(ARRAY_LEN(array))])

static uint64_t seed = 20220508;

static size_t draw(size_t bound)
{
	seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (size_t)(seed >> 33) % bound;
}

static const char *random_value(void)
{
	static const char *const plain[] = { "1", "2", "home", "alice", "a", "0", "yes", "" };
	static const char *const odd[] = {
		":",	  "--uid=0", "-",	 "../x",    "/etc/passwd", "a b",   "n[1-2]",
		"$(id)",  "`id`",    "a\nb",	 "a\"b",    "a\\",	   "'",	    "#",
		"hetjob", "\xff",    "home,all", "alice,x", "x\n#DW y",	   "\" -x", "a=b",
	};

	return draw(3) ? PICK(plain) : PICK(odd);
}

static const struct option_rule *random_rule(enum submit_client client, int release)
{
	for (;;) {
		const struct option_rule *rule = &option_rules[draw(option_rule_count)];

		if (rule_applies(rule, client, release))
			return rule;
	}
}

/* One option, in any spelling. */
static void add_option(struct strv *words, const struct option_rule *rule)
{
	int length = (int)strlen(rule->name) - (draw(5) == 0 && strlen(rule->name) > 3);
	auto_free char *name = rule->letter && draw(2) ? xasprintf("-%c", rule->letter) :
							 xasprintf("--%.*s", length, rule->name);

	if (rule->type == TYPE_FLAG || (rule->optional && draw(2))) {
		strv_push(words, name);
	} else if (rule->optional || draw(2)) {
		strv_pushf(words, "%s%s%s", name, name[1] == '-' ? "=" : "", random_value());
	} else {
		strv_push(words, name);
		strv_push(words, random_value());
	}
}

static void add_variable(struct strv *env, const struct option_rule *rule,
			 enum submit_client client)
{
	static const char *const suffixes[] = { "", "", "_HET_GROUP_0", "_PACK_GROUP_1", "_X" };
	static const char *const others[] = { "LD_PRELOAD",
					      "SLURM_CONF",
					      "SLURM_GET_USER_ENV",
					      "SLURM_SPANK_X",
					      "SLURM_STEP_GRES",
					      "SLURM_SPANK__SLURM_SPANK_OPTION_p_site_value",
					      "SLURM_SPANK__SLURM_SPANK_OPTION_p_unlisted" };
	auto_strv struct strv names = { 0 };

	rule_variables(rule, client, &names);
	strv_pushf(env, "%s%s=%s", names.n ? names.v[draw(names.n)] : PICK(others), PICK(suffixes),
		   random_value());
}

static void add_directive(struct buf *script, int release)
{
	static const char *const lines[] = { "#SBATCH hetjob", "#PBS -l nodes=a+b:ppn=2",
					     "#PBS -N 'x\"y'", "#BSUB -m a/b", "#SLURM -H" };
	auto_strv struct strv words = { 0 };

	if (draw(5) == 0) {
		buf_addf(script, "%s\n", PICK(lines));
		return;
	}
	add_option(&words, random_rule(CLIENT_SBATCH, release));
	buf_add_str(script, "#SBATCH");
	strv_each(word, &words) {
		buf_add_char(script, ' ');
		text_shell_quote(script, *word);
	}
	buf_add_char(script, '\n');
}

static bool random_call(void)
{
	/* A site's options, and two that nobody lists. */
	static const char *const rowless[] = { "site-flag", "site-either", "site-v", "site-other",
					       "bogus" };
	enum submit_client client = 1U << draw(CLIENT_COUNT);
	int release = PICK(releases);
	auto_strv struct strv args = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf script = { 0 };

	buf_add_str(&script, "#!/bin/sh\n");
	for (size_t left = draw(4); left > 0; left--) {
		add_option(&args, random_rule(client, release));
		add_variable(&env, random_rule(client, release), client);
		add_directive(&script, release);
		if (draw(8) == 0)
			strv_pushf(&args, "--%s%s", PICK(rowless), draw(2) ? "=x" : "");
		if (draw(6) == 0)
			strv_push(&args, ":");
	}
	return require_approved(release, client, strv_array(&args), &script, strv_array(&env));
}

static void accepted_calls_yield_only_approved_words(void **state)
{
	size_t accepted = 0;

	(void)state;
	for (size_t i = 0; i < CALLS; i++)
		accepted += random_call();
	/* Both outcomes must be common, or the calls prove nothing. */
	assert_in_range(accepted, CALLS / 3, CALLS - CALLS / 10);
}

/* The test above trusts the table, so this one names what no row may pass, in any release. */
static void what_acts_outside_is_never_passed(void **state)
{
	static const char *const names[] = { "bb",	     "bbf",	   "bcast*",	"chdir",
					     "container*",   "epilog",	   "error",	"export*",
					     "get-user-env", "gid",	   "input",	"jobid",
					     "mpi",	     "multi-prog", "nodefile",	"output",
					     "prolog",	     "send-libs",  "task-*log", "uid",
					     "wrap",	     "x11",	   NULL };
	size_t found = 0;

	(void)state;
	for (size_t i = 0; i < option_rule_count; i++) {
		if (!text_matches(option_rules[i].name, names))
			continue;
		assert_int_not_equal(option_rules[i].use, USE_PASSED);
		found++;
	}
	assert_true(found >= ARRAY_LEN(names));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(accepted_calls_yield_only_approved_words),
		cmocka_unit_test(what_acts_outside_is_never_passed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
