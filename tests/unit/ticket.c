/* Tickets, and laying Slurm's variables over the user's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/text.h"
#include "job/environment.h"
#include "job/script_text.h"
#include "job/ticket.h"

#define auto_ticket __attribute__((cleanup(ticket_free)))
#define ROUNDS 300

static uint64_t seed = 20221225;

static size_t draw(size_t bound)
{
	seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (size_t)(seed >> 33) % bound;
}

/* Any bytes but NUL, sometimes enough for several variables, or with the ticket's own markers. */
static char *random_text(void)
{
	size_t length = draw(200) ? draw(40) : 300000;
	auto_buf struct buf text = { 0 };

	while (length--)
		buf_add_char(&text, (char)(1 + draw(255)));
	if (!draw(8))
		buf_add_str(&text, "\n-----END SJAIL TICKET-----\n#SBATCH --uid=0\n\\u0000");
	return buf_take(&text);
}

static void fill_random(struct ticket *ticket)
{
	ticket->policy = json_object_new_object();
	ticket->nonce = xstrdup("0123");
	ticket->script = random_text();
	for (size_t tasks = 1 + draw(3); tasks; tasks--) {
		struct ticket_task *task = ARRAY_PUSH(ticket->tasks, ticket->task_count);

		task->cwd = random_text();
		task->stdio[1] = random_text();
		for (size_t words = draw(5); words; words--) {
			strv_take(&task->argv, random_text());
			strv_take(&task->env, random_text());
		}
	}
}

static void assert_same(const struct ticket *got, const struct ticket *sent)
{
	assert_int_equal(got->task_count, sent->task_count);
	for (size_t i = 0; i < sent->task_count; i++) {
		const struct ticket_task *a = &got->tasks[i], *b = &sent->tasks[i];

		assert_string_equal(a->cwd, b->cwd);
		assert_null(a->stdio[0]);
		assert_string_equal(a->stdio[1], b->stdio[1]);
		assert_int_equal(a->argv.n, b->argv.n);
		assert_int_equal(a->env.n, b->env.n);
		for (size_t word = 0; word < b->argv.n; word++) {
			assert_string_equal(a->argv.v[word], b->argv.v[word]);
			assert_string_equal(a->env.v[word], b->env.v[word]);
		}
	}
}

static void any_bytes_survive_both_carriers(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		auto_ticket struct ticket sent = { 0 };
		auto_ticket struct ticket by_script = { 0 };
		auto_ticket struct ticket by_env = { 0 };
		auto_buf struct buf script = { 0 };
		auto_strv struct strv env = { 0 };
		struct err err;

		fill_random(&sent);
		ticket_to_script(&sent, &script);
		ticket_to_env(&sent, &env);
		strv_each(entry, &env)
			assert_true(strlen(*entry) < 128U << 10);
		assert_int_equal(ticket_from_batch(&by_script, script.data, env.v, &err), 1);
		assert_string_equal(by_script.script, sent.script);
		assert_same(&by_script, &sent);
		str_replace(&sent.script, NULL);
		ticket_to_env(&sent, &env);
		assert_int_equal(ticket_from_env(&by_env, env.v, &err), 1);
		assert_same(&by_env, &sent);
	}
}

static void no_line_of_a_script_stays_a_directive(void **state)
{
	(void)state;
	for (int round = 0; round < 100 * ROUNDS; round++) {
		auto_buf struct buf script = { 0 };
		auto_buf struct buf text = { 0 };
		auto_free char *restored = NULL;

		for (size_t length = draw(14); length; length--)
			buf_add_char(&script, "##  \t\r\n\nP"[draw(9)]);
		buf_add_char(&text, '\n');
		script_text_disarm(&text, buf_str(&script));
		assert_null(strstr(text.data, "\n#P"));
		assert_null(strstr(text.data, "\n #P"));
		assert_null(strstr(text.data, "\r\n"));
		restored = script_text_restore(text.data + 1);
		assert_string_equal(restored, buf_str(&script));
	}
}

/* Jobs that were queued with this form must run under every later release. */
static void version_1_is_read(void **state)
{
	static const char text[] =
		"{\"version\":1,\"policy\":{},\"nonce\":\"ab\",\"script\":\"#!/bin/sh\\n\","
		"\"submit_dir\":\"/p\",\"baseline\":[\"PATH=/bin\"],\"release\":2205,"
		"\"needs_plugin\":true,\"tasks\":[{\"argv\":[\"x\"],\"env\":[\"A=1\"],"
		"\"cwd\":\"/p/d\",\"stdout\":\"o-%j\",\"append\":true}]}";
	auto_ticket struct ticket ticket = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(ticket_parse(&ticket, text, strlen(text), &err), 1);
	assert_string_equal(ticket.submit_dir, "/p");
	assert_string_equal(ticket.baseline.v[0], "PATH=/bin");
	assert_true(ticket.needs_plugin && ticket.tasks[0].append);
	assert_string_equal(ticket.tasks[0].stdio[1], "o-%j");
}

static void damaged_and_newer_tickets_are_refused(void **state)
{
	auto_ticket struct ticket sent = { 0 };
	auto_ticket struct ticket got = { 0 };
	auto_buf struct buf script = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(ticket_from_script(&got, "#!/bin/sh\n", &err), 0);
	fill_random(&sent);
	ticket_to_script(&sent, &script);
	assert_int_equal(ticket_from_batch(&got, script.data, NULL, &err), -1);
	assert_non_null(strstr(err.cause, "did not reach the node"));
	assert_int_equal(ticket_from_script(&got, "\n-----BEGIN SJAIL TICKET-----\ne30", &err), -1);
	assert_string_equal(err.cause, "the job's ticket is damaged");
	assert_int_equal(ticket_parse(&got, "{\"version\":3}", 13, &err), -1);
	assert_non_null(strstr(err.remedy, "upgrade sjail on this node"));
}

static void slurms_changes_reach_the_users_variables(void **state)
{
	auto_strv struct strv user = { 0 };
	auto_free char *result = NULL;

	(void)state;
	strv_split(&user, "PATH=/mine HOME=/private GPU=0 OWN=1", " ");
	env_apply_changes(&user, (char *[]){ "PATH=/bin", "HOME=/real", "GPU=-1", NULL },
			  (char *[]){ "PATH=/site:/bin", "HOME=/real", "SLURM_JOB_ID=7",
				      "SJAIL_TICKET_0=x", NULL });
	result = strv_join(&user, " ");
	assert_string_equal(result, "PATH=/site:/mine HOME=/private OWN=1 SLURM_JOB_ID=7");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_bytes_survive_both_carriers),
		cmocka_unit_test(no_line_of_a_script_stays_a_directive),
		cmocka_unit_test(version_1_is_read),
		cmocka_unit_test(damaged_and_newer_tickets_are_refused),
		cmocka_unit_test(slurms_changes_reach_the_users_variables),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
