/*
 * The table of options: against itself, against the installed clients, and against the manual.
 * With --write, it brings the manual up to date instead.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/spawn.h"
#include "chaperon/grammar/value.h"
#include "tests/unit/grammar-fixture.h"

/* The build names the source tree; without it, as for the linters, it is the current directory. */
#ifndef TOP_SRCDIR
#define TOP_SRCDIR "."
#endif
#define MANUAL TOP_SRCDIR "/docs/slurm-options.md"
#define MARKER "<!-- The rest is written by `build/tests/unit/grammar-table --write`. -->\n"
#define TEXT_MAX (1 << 20)

#define RULES_END (option_rules + option_rule_count)

static void check_row(const struct option_rule *rule, enum submit_client client, int release)
{
	if (rule->use == USE_ALIAS)
		assert_non_null(rule_find(rule->same_as, client, release));
	else
		assert_ptr_equal(rule_find(rule->name, client, release), rule);
	if (rule->use == USE_PASSED)
		assert_true(rule->type < TYPE_BYTES);
	if (rule->use == USE_REFUSED)
		assert_true(rule->reason && rule->remedy);
	if (rule->cancels)
		assert_non_null(rule_find(rule->cancels, client, release));
	for (const struct option_rule *other = option_rules; other < RULES_END; other++) {
		if (rule->letter && other != rule && rule_applies(other, client, release))
			assert_int_not_equal(rule->letter, other->letter);
	}
}

static void rows_are_whole_and_distinct(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(releases); i++) {
		for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC;
		     client <<= 1) {
			for (const struct option_rule *rule = option_rules; rule < RULES_END;
			     rule++) {
				if (rule_applies(rule, client, releases[i]))
					check_row(rule, client, releases[i]);
			}
		}
	}
}

static char conf_dir[] = "/tmp/sjail-grammar-XXXXXX";

/* The clients read a configuration before their options. No call below gets further than those. */
static int write_conf(void **state)
{
	static const char text[] = "ClusterName=none\nSlurmctldHost=localhost\n";
	auto_fd int dir = mkdtemp(conf_dir) ? open(conf_dir, O_DIRECTORY | O_CLOEXEC) : -1;

	(void)state;
	return file_replace(dir, "slurm.conf", text, strlen(text), 0600);
}

static int remove_conf(void **state)
{
	(void)state;
	return file_remove_tree(AT_FDCWD, conf_dir);
}

/* What the real client prints, on both streams, for one or two arguments. */
static char *ask(enum submit_client client, const char *first, const char *second)
{
	auto_free char *path = xasprintf(SLURM_BINDIR "/%s", client_name(client));
	auto_free char *conf = xasprintf("SLURM_CONF=%s/slurm.conf", conf_dir);
	char *argv[] = { path, (char *)first, (char *)second, NULL };
	char *env[] = { conf, NULL };
	struct buf out = { 0 };
	struct err err = { 0 };
	int ends[2];
	pid_t pid;

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	pid = spawn_start(&(struct spawn){ .path = path,
					   .argv = argv,
					   .env = env,
					   .fds = (int[]){ -1, ends[1], ends[1] },
					   .fd_count = 3 },
			  &err);
	assert_string_equal(err.cause, "");
	close(ends[1]);
	assert_int_equal(buf_read_all(&out, ends[0], TEXT_MAX), 0);
	close(ends[0]);
	spawn_wait(pid);
	return buf_take(&out);
}

/* Checks the "-x, --name" at the start of each line of --help, and returns how many there are. */
static size_t check_help(enum submit_client client)
{
	auto_free char *help = ask(client, "--help", NULL);
	auto_strv struct strv lines = { 0 };
	size_t count = 0;

	strv_split(&lines, help, "\n");
	strv_each(line, &lines) {
		const char *at = *line + strspn(*line, " \t");
		const char *name = strstr(at, "--");
		auto_free char *word = NULL;
		const struct option_rule *rule;

		if (*at != '-' || !name || name - *line > (ptrdiff_t)strlen("  -x,  "))
			continue;
		word = xstrndup(name + 2, strcspn(name + 2, "=[ \t"));
		rule = rule_find(word, client, release_built_for());
		count++;
		/* The help also lists options that the client does not have. */
		if (!rule) {
			auto_free char *option = xasprintf("--%s", word);
			auto_free char *answer = ask(client, option, "--zzz");
			auto_free char *unknown = xasprintf("unrecognized option '%s'", option);

			if (!strstr(answer, unknown))
				fail_msg("%s %s has no row", client_name(client), option);
		} else if (at != name && at[1] != rule->letter) {
			fail_msg("%s has another letter: %s", client_name(client), at);
		}
	}
	return count;
}

static void each_option_in_help_has_a_row(void **state)
{
	(void)state;
	for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC; client <<= 1)
		assert_in_range(check_help(client), 70, 200);
}

/* An empty prefix makes getopt list every option, those that --help leaves out included. */
static void each_hidden_option_has_a_row(void **state)
{
	(void)state;
	for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC; client <<= 1) {
		auto_free char *answer = ask(client, "--=", NULL);
		const char *list = strstr(answer, "possibilities:");
		auto_strv struct strv words = { 0 };

		assert_non_null(list);
		strv_split(&words, list ? list : "", "'\" \n");
		assert_true(words.n > 90);
		strv_each(word, &words) {
			if (starts_with(*word, "--") &&
			    !rule_find(*word + 2, client, release_built_for()))
				fail_msg("%s %s has no row", client_name(client), *word);
		}
	}
}

static void expect_answer(enum submit_client client, const char *name, const char *suffix,
			  const char *second, const char *expected)
{
	auto_free char *option = xasprintf("--%s%s", name, suffix);
	auto_free char *answer = ask(client, option, second);

	if (!strstr(answer, expected))
		fail_msg("%s %s: expected \"%s\", got %s", client_name(client), option, expected,
			 answer);
}

static void each_row_takes_a_value_as_the_client_does(void **state)
{
	(void)state;
	for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC; client <<= 1) {
		for (const struct option_rule *rule = option_rules; rule < RULES_END; rule++) {
			/* The last two depend on the plugin, and on how Slurm was built. */
			if (!rule_applies(rule, client, release_built_for()) || rule->unnamed ||
			    streq(rule->name, "sjail") || streq(rule->name, "x11"))
				continue;
			if (rule->type == TYPE_FLAG) {
				expect_answer(client, rule->name, "=", "--zzz", "doesn't allow an");
			} else if (rule->optional) {
				expect_answer(client, rule->name, "", "--zzz", "option '--zzz'");
				expect_answer(client, rule->name, "=", "--zzz", "option '--zzz'");
			} else {
				expect_answer(client, rule->name, "", NULL, "requires an argument");
			}
		}
	}
}

static void add_cell(struct buf *page, const struct strv *items, const char *quote)
{
	strv_each(item, items)
		buf_addf(page, "%s %s%s%s", item == items->v ? "" : ",", quote, *item, quote);
	buf_add_str(page, " |");
}

static void add_clients(struct buf *page, unsigned int clients)
{
	auto_strv struct strv names = { 0 };

	for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC; client <<= 1) {
		if (clients & client)
			strv_push(&names, client_name(client));
	}
	if (clients == (CLIENT_SBATCH | CLIENT_SRUN | CLIENT_SALLOC))
		buf_add_str(page, " all |");
	else
		add_cell(page, &names, "");
}

static void add_releases(struct buf *page, const struct option_rule *rule)
{
	if (rule->since)
		buf_addf(page, " from %d.%02d", rule->since / 100, rule->since % 100);
	if (rule->before)
		buf_addf(page, " before %d.%02d", rule->before / 100, rule->before % 100);
	buf_add_str(page, " |");
}

static void add_row(struct buf *page, const struct option_rule *rule)
{
	const char *type = value_describe(rule->type);
	auto_strv struct strv variables = { 0 };

	buf_addf(page, rule->unnamed ? "| (%s)" : "| `--%s`", rule->name);
	if (rule->letter)
		buf_addf(page, ", `-%c`", rule->letter);
	for (const struct option_rule *alias = option_rules; alias < RULES_END; alias++) {
		if (alias->use == USE_ALIAS && streq(alias->same_as, rule->name))
			buf_addf(page, ", `--%s`", alias->name);
	}
	buf_add_str(page, " |");
	add_clients(page, rule->clients);
	add_releases(page, rule);
	for (enum submit_client client = CLIENT_SBATCH; client <= CLIENT_SALLOC; client <<= 1) {
		auto_strv struct strv names = { 0 };

		rule_variables(rule, client, &names);
		strv_each(name, &names) {
			if ((rule->clients & client) && !strv_has(&variables, *name))
				strv_push(&variables, *name);
		}
	}
	add_cell(page, &variables, "`");
	if (rule->use == USE_REFUSED)
		buf_addf(page, " %s | %s |\n", rule->reason, rule->remedy);
	else
		buf_addf(page, " %s%s |\n", type, *type && rule->optional ? ", optional" : "");
}

static void add_section(struct buf *page, enum option_use use, const char *title)
{
	buf_addf(page,
		 "\n## %s\n\n| Option | Clients | Releases | Variables | %s---|---|---|---|---|\n",
		 title, use == USE_REFUSED ? "Reason | Remedy |\n|---|" : "Value |\n|");
	for (const struct option_rule *rule = option_rules; rule < RULES_END; rule++) {
		if (rule->use == use)
			add_row(page, rule);
	}
}

/* The manual as it is, and as it should be. */
static void read_manual(struct buf *old, struct buf *page)
{
	const char *marker;

	REQUIRE(file_read(AT_FDCWD, MANUAL, old, TEXT_MAX) == 0, MANUAL);
	marker = strstr(buf_str(old), MARKER);
	REQUIRE(marker, MANUAL);
	buf_add(page, old->data, (size_t)(marker - old->data) + strlen(MARKER));
	add_section(page, USE_REFUSED, "Refused");
	add_section(page, USE_INSIDE, "Done inside the jail");
	add_section(page, USE_PASSED, "Passed to Slurm");
	buf_add_str(page, "\n## Other variables that are passed\n\n");
	buf_add_str(page, "| Variable | Clients | Value |\n|---|---|---|\n");
	for (size_t i = 0; i < variable_rule_count; i++) {
		buf_addf(page, "| `%s` |", variable_rules[i].name);
		add_clients(page, variable_rules[i].clients);
		buf_addf(page, " %s |\n", value_describe(variable_rules[i].type));
	}
}

static void the_manual_is_current(void **state)
{
	auto_buf struct buf old = { 0 };
	auto_buf struct buf page = { 0 };

	(void)state;
	read_manual(&old, &page);
	if (!streq(buf_str(&old), buf_str(&page)))
		fail_msg("%s is out of date: run this program with --write", MANUAL);
}

static int write_manual(void)
{
	auto_buf struct buf old = { 0 };
	auto_buf struct buf page = { 0 };

	read_manual(&old, &page);
	REQUIRE(file_replace(AT_FDCWD, MANUAL, page.data, page.len, 0644) == 0, MANUAL);
	return 0;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_are_whole_and_distinct),
		cmocka_unit_test(each_option_in_help_has_a_row),
		cmocka_unit_test(each_hidden_option_has_a_row),
		cmocka_unit_test(each_row_takes_a_value_as_the_client_does),
		cmocka_unit_test(the_manual_is_current),
	};

	if (argc == 2 && streq(argv[1], "--write"))
		return write_manual();
	return cmocka_run_group_tests(tests, write_conf, remove_conf);
}
